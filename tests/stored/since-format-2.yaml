{kind: FairShare, team: bio, weight: 2.5, guaranteed: {cpu: 1}, most: {cpu: 4}}
---
{kind: LimitRange, team: bio, default_time_limit_s: 3600, max_time_limit_s: 7200}
---
{kind: Mission, name: doubt, team: bio, user: ada, modules: [{restart: Never, payloads: [{command: [sleep, "600"]}]}]}
