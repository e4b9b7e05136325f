"""Small Kubernetes objects, and files of them."""

import json

import yaml


def file_of(*objects):
    return yaml.safe_dump_all(json.loads(json.dumps(objects)))


def an_object(kind, name, api_version="v1", metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name} | (metadata or {})} | fields


def pod_spec(image="app:1", cpu="10m", env=None, claim="", **container):
    container |= {"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}
    container |= {"env": [{"name": name, "value": value} for name, value in env.items()]} if env else {}
    volumes = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]} if claim else {}
    return {"containers": [container]} | volumes


def deployment(name, replicas=1, metadata=None, **pod):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**pod)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return an_object("Deployment", name, "apps/v1", metadata, spec=spec)


def kube_job(name, metadata=None, spec=None, **pod):
    template = {"spec": pod_spec(**pod) | {"restartPolicy": "Never"}}
    return an_object("Job", name, "batch/v1", metadata, spec={"template": template} | (spec or {}))


def claim(name, metadata=None):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return an_object("PersistentVolumeClaim", name, metadata=metadata, spec=spec)


def service(name, *ports):
    listed = [{"name": f"p{each}", "port": each} for each in ports or [80]]
    return an_object("Service", name, spec={"selector": {"app": name}, "ports": listed})
