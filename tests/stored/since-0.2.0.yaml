{kind: Secret, name: token, team: vault, data: {key: s3cret}}
---
{kind: ConfigMap, name: settings, team: vault, data: {mode: fast}}
---
{kind: DisruptionBudget, name: web, mission: web, min_available: 1}
---
{kind: Mission, name: held, team: vault, held: true, modules: [{restart: Never, payloads: [{command: ["true"]}]}]}
---
kind: Mission
name: nightly
team: vault
schedule: {cron: "0 3 29 2 *"}
modules: [{restart: Never, payloads: [{command: ["true"]}]}]
