groups:
  - name: orbit
    rules:
      - alert: OrbitConstellationUnhealthy
        expr: max by (constellation) (orbit_constellation_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Every plane has {{ $labels.constellation }} as degraded or unreachable, so it gets no hints."}
      - alert: OrbitConstellationMissing
        expr: min by (constellation) (orbit_constellation_missing) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No plane has heard from {{ $labels.constellation }}, so totals and budgets leave it out."}
      - alert: OrbitNoLeader
        # A process that is dead has no series, so this goes by the Constellations that were seen in the last week.
        expr: max by (constellation) (max_over_time(orbit_leading[7d])) unless max by (constellation) (orbit_leading) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No process leads {{ $labels.constellation }}. Its work goes on, but nothing can change; look at its processes, and at etcd."}
      - alert: OrbitProcessDown
        expr: up == 0 and on (job, instance) max_over_time(orbit_build_info[7d])
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped, so the alerts that rest on it are silent."}
      - alert: OrbitEvictionsHeld
        expr: orbit_evictions_held == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Most nodes of {{ $labels.instance }} are silent, so their work is not being moved."}
      - alert: OrbitNodesNotReady
        expr: orbit_nodes{ready="false"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} nodes of {{ $labels.instance }} are not ready."}
      - alert: OrbitWorkWaiting
        expr: orbit_pending{resource="pods"} > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.instance }} has had Pending capsules for an hour."}
      - alert: OrbitPlaneNotReached
        expr: orbit_plane_reached == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot report to {{ $labels.plane }}. Only hints suffer."}
      - alert: OrbitKubernetesViewStale
        expr: orbit_view_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot follow its API server."}
      - alert: OrbitTeamOverBudget
        expr: max by (team) (orbit_team_over_budget) == 1
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Team {{ $labels.team }} is over its budget, and gets no hints."}
      - alert: OrbitCallsRefused
        expr: sum by (instance, method) (rate(orbit_calls_total{outcome=~"Overloaded|Failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.method }} calls to {{ $labels.instance }} fail, or are past a limit."}
