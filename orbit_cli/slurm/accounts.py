"""`sacctmgr` and `sshare`, which list teams as accounts. Operators change them with `orbit apply`."""

from collections.abc import Iterator

from orbit_api.model.proposals import Kind
from orbit_cli.slurm.arguments import Given, Options, listed
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.columns import chosen_headings, headings_in, print_accounts
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_view import DEFAULT_QOS, user_names

_SACCTMGR = Options(
    "sacctmgr",
    "s:associations h:help i:immediate n:noheader p:parsable P:parsable2 Q:quiet r:readonly v:verbose",
    "json yaml",
    usage="show account|association|cluster|qos|user [NAME] [KEY=VALUE...] [format=FIELD,...]",
)
_SSHARE = Options(
    "sshare",
    """A:accounts= a:all M:clusters= cluster>clusters= o:format= l:long n:noheader p:parsable P:parsable2 m:partition
    u:users= U:Users v:verbose""",
)
_LIMITS = """GrpJobs:7 GrpTRES:13 GrpSubmit:9 GrpWall:11 GrpTRESMins:13 MaxJobs:7 MaxTRES:13 MaxTRESPerNode:14
    MaxSubmit:9 MaxWall:11 MaxTRESMins:13"""
_OF_SACCTMGR = headings_in(
    f"""Account:10 Admin:9 AdminLevel:9:Admin Cluster:10 ControlHost:15 ControlPort:12 DefaultAccount:10:Def_Acct
    DefaultQOS:9:Def_QOS Descr:20 Description:20:Descr Flags:20 GraceTime:10 Name:10 Org:20 Organization:20:Org
    Partition:10 Preempt:10 PreemptMode:11 Priority:10 QOS:20 RPC:5 Share:9 Fairshare:9:Share User:10 UsageFactor:11
    {_LIMITS} MaxNodes:8 MaxCPUs:8 MaxCPUMins:11 GrpTRESRunMins:13 MaxTRESPU:13 MaxTRESPerUser:13:MaxTRESPU MaxJobsPU:9
    MaxSubmitJobs:9:MaxSubmit MaxSubmitPU:11 MaxWallDurationPerJob:11:MaxWall Acct:10:Account ParentName:10 MinTRES:13
    MaxTRESPerJob:13:MaxTRES MaxTRESMinsPerJob:13:MaxTRESMins MaxJobsPerUser:9:MaxJobsPU MaxCPUsPerUser:9:MaxCPUsPU
    MaxSubmitJobsPerUser:11:MaxSubmitPU MaxNodesPerUser:10:MaxNodesPU MaxJobsPA:9 MaxJobsPerAccount:9:MaxJobsPA
    MaxSubmitPA:11 MaxSubmitJobsPerAccount:11:MaxSubmitPA MaxTRESPA:13 MaxTRESPerAccount:13:MaxTRESPA GrpCPUs:8
    GrpNodes:8 GrpMemory:7:GrpMem GrpSubmitJobs:9:GrpSubmit"""
)
_USUAL = {
    "accounts": "Account,Descr,Org",
    "associations": f"""Cluster Account User Partition Share Priority {" ".join(e.name for e in headings_in(_LIMITS))}
        QOS DefaultQOS GrpTRESRunMins""",
    "clusters": """Cluster ControlHost ControlPort RPC Share GrpJobs GrpTRES GrpSubmit MaxJobs MaxTRES MaxSubmit MaxWall
        QOS DefaultQOS""",
    "qos": "Name Priority GraceTime Preempt PreemptMode Flags UsageFactor",
    "users": "User,DefaultAccount,Admin",
}
_WITH_ASSOCIATIONS = (
    "Cluster Account Partition Share Priority MaxJobs MaxNodes MaxCPUs MaxSubmit MaxWall MaxCPUMins QOS DefaultQOS"
)
_OF_SSHARE = headings_in(
    """Account:-20 User:10 Partition:12 RawShares:10 NormShares:11 RawUsage:11 NormUsage:11 EffectvUsage:13 FairShare:10
    LevelFS:10 GrpTRESMins:30 GrpTRESRaw:30 TRESRunMins:30 Cluster:10 ID:6"""
)

_Values = dict[str, object]


def sacctmgr(words: list[str]) -> int:
    given, rest = _SACCTMGR.read(words, anywhere=True)
    if not rest[1:] or not ("show".startswith(rest[0].lower()) or "list".startswith(rest[0].lower())):
        raise SlurmError(
            "Orbit's sacctmgr can only show or list. `orbit apply` sets quotas, shares and PriorityClasses"
        )
    if not (entity := next((each for each in _USUAL if rest[1] and each.startswith(rest[1].lower())), None)):
        raise SlurmError(f"No valid entity in list command: Orbit has {', '.join(_USUAL)}", bare=True)
    names, where = [each for each in rest[2:] if "=" not in each and each.lower() != "where"], Given()
    has_associations = "associations" in given or any(each.lower().startswith("withass") for each in names)
    for key, _, text in (each.partition("=") for each in rest[2:] if "=" in each):
        where[key.lower().removesuffix("s").replace("name", entity.removesuffix("s"))] = text
    if names := [each for each in names if not each.lower().startswith("with")]:
        where[entity.removesuffix("s")] = ",".join(names)
    usual = f"{_USUAL[entity]} {_WITH_ASSOCIATIONS * has_associations}"
    headings = chosen_headings(_OF_SACCTMGR, where.pop("format", usual), "Unknown field '{}'")
    clusters = Clusters("all" if entity == "clusters" else where.pop("cluster", None))
    rows = [row for cluster in clusters for row in _entries(cluster, entity, has_associations=has_associations)]
    for key, text in where.items():
        column = {"user": "User", "account": "Account", "cluster": "Cluster", "qo": "Name"}.get(key)
        rows = [each for each in rows if column not in each or each[str(column)] in listed(text)]
    print_accounts(headings, rows, given)
    return clusters.exit_code


def _teams(cluster: Cluster) -> list[str]:
    """The caller's teams. An operator may use any team, so this lists the known teams."""
    return sorted({*cluster.caller.teams, *[cluster.default_team] * cluster.caller.is_operator})


def _entries(cluster: Cluster, entity: str, *, has_associations: bool) -> Iterator[_Values]:
    """Orbit keeps no list of users, so the caller is the only one."""
    snapshot = cluster.client.snapshot(Kind.PRIORITY_CLASS, Kind.FAIR_SHARE)
    classes = {DEFAULT_QOS: 0} | {each.name: each.value for each in snapshot.priority_classes}
    weights = {each.team: f"{each.weight:g}" for each in snapshot.fair_shares}
    common: _Values = {"Cluster": cluster.name, "QOS": ",".join(classes), "Share": 1, "Fairshare": 1}
    level = "Administrator" if cluster.caller.is_operator else "None"
    user: _Values = {"User": cluster.user, "DefaultAccount": cluster.default_team, "Admin": level, "AdminLevel": level}
    if entity == "clusters":
        host, _, port = cluster.addresses[0].rpartition(":")
        yield common | {"ControlHost": host, "ControlPort": port}
    elif entity == "qos":
        fixed = {"GraceTime": "00:00:00", "PreemptMode": "cluster", "UsageFactor": "1.000000"}
        yield from ({"Name": name, "Priority": value, **fixed} for name, value in classes.items())
    elif entity == "users" and not has_associations:
        yield user
    else:
        for team in _teams(cluster):
            account = common | dict.fromkeys(("Account", "Acct", "Descr", "Description", "Org", "Organization"), team)
            if entity != "users":
                shares = dict.fromkeys(("Share", "Fairshare"), weights.get(team, 1))
                yield account | shares | ({"User": ""} if entity == "associations" or has_associations else {})
            if entity != "accounts" or has_associations:
                yield account | user


def sshare(words: list[str]) -> int:
    given, _ = _SSHARE.read(words, anywhere=True)
    long = "Account User RawShares NormShares RawUsage NormUsage EffectvUsage FairShare LevelFS GrpTRESMins TRESRunMins"
    usual = long if "long" in given else "Account User RawShares NormShares RawUsage EffectvUsage FairShare"
    headings = chosen_headings(_OF_SSHARE, given.get("format") or usual, 'Invalid field requested: "{}"')
    for cluster in (clusters := Clusters(given.get("clusters"))):
        if clusters.are_named and "noheader" not in given:
            print(f"CLUSTER: {cluster.name}")
        print_accounts(headings, _shares(cluster, given), given)
    return clusters.exit_code


def _shares(cluster: Cluster, given: Given) -> Iterator[_Values]:
    """The rows of sshare. Usage is per team, in decayed CPU seconds.

    FairShare is 1 for a team with no usage, and 0.5 for a team that has used exactly its share.
    """
    shares = {each.team: each for each in cluster.client.snapshot(Kind.FAIR_SHARE).team_shares}
    cpus, own, wanted = (
        cluster.client.status().capacity.get("cpu", 0) / 1000,
        _teams(cluster),
        listed(given.get("accounts")),
    )
    weights = {team: shares[team].weight if team in shares else 1.0 for team in sorted({*own, *shares})}
    is_shown = cluster.user in user_names(listed(given.get("users")) or [cluster.user])
    if "Users" not in given and not wanted:
        used_s = int(sum(each.used_s for each in shares.values()) * cpus)
        yield {"Account": "root", "NormShares": "0.000000", "RawUsage": used_s, "EffectvUsage": "1.000000"}
    for team in (each for each in weights if not wanted or each in wanted):
        part, use = weights[team] / (sum(weights.values()) or 1), shares[team].use_share if team in shares else 0.0
        row: _Values = {
            "Cluster": cluster.name,
            "RawShares": f"{weights[team]:g}",
            "NormShares": f"{part:.6f}",
            "RawUsage": int(shares[team].used_s * cpus) if team in shares else 0,
            **dict.fromkeys(("NormUsage", "EffectvUsage"), f"{use:.6f}"),
            "LevelFS": f"{part / use:.6f}" if use else "inf",
        }
        if "Users" not in given:
            yield row | {"Account": f" {team}"}
        if team in own and is_shown:
            factor = f"{2 ** (-use / part) if part else 0:.6f}"
            yield row | {
                "Account": team if "Users" in given else f"  {team}",
                "User": cluster.user,
                "FairShare": factor,
            }
