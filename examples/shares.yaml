kind: FairShare
team: ml
weight: 2
guaranteed: {cpu: 16}
most: {cpu: 96}
---
kind: LimitRange
team: ml
name: times
default_time_limit_s: 3600
max_time_limit_s: 172800
