# Prometheus rules for doors that are scraped as the job "door".
groups:
  - name: door-containment
    rules:
      # The second line of these two is for what happened before the first scrape, which increase() cannot see.
      - alert: DoorTripwire
        expr: |
          increase(door_requests_total{reason="tripwire"}[10m]) > 0
          or (door_requests_total{reason="tripwire"} > 0 unless door_requests_total{reason="tripwire"} offset 10m)
        labels: { severity: critical }
        annotations:
          summary: "A sandbox asked {{ $labels.instance }} for a tripwire"
          description: "`door audit log --reason tripwire` names the sandbox."
      - alert: DoorHashMismatch
        expr: |
          increase(door_alerts_total{kind="hash-mismatch"}[10m]) > 0
          or (door_alerts_total{kind="hash-mismatch"} > 0 unless door_alerts_total{kind="hash-mismatch"} offset 10m)
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} withheld a file that differs from its pin"
          description: "A registry, the bucket or the store has been altered. `door status` names the file."
      - alert: DoorGateRestarted
        expr: increase(door_gate_restarts_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The gate of {{ $labels.instance }} died and was replaced"
          description: "It parses what sandboxes send, so treat this as an attack until the log shows otherwise."
      - alert: DoorGateUnconfined
        expr: door_gate_confined == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The gate of {{ $labels.instance }} is not fully confined"
          description: "`door status` lists what holds. Check the kernel, the seccomp profile and `confine`."
      - alert: DoorUploadAttempt
        expr: increase(door_requests_total{reason="method"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A sandbox tried to write through {{ $labels.instance }}"
          description: "`door audit log --reason method` names the sandbox."
      - alert: DoorRefusalBurst
        expr: increase(door_alerts_total{kind="refusal-burst"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A sandbox is refused so often that {{ $labels.instance }} slows it"
          description: "It may be guessing names. See `door audit log --decision deny`."
      - alert: DoorLockdown
        expr: door_lockdown == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is in lockdown"
          description: "It refuses everything until `door lockdown off`."

  - name: door-service
    rules:
      - alert: DoorDown
        expr: up{job="door"} == 0 or absent(up{job="door"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot scrape the door {{ $labels.instance }}"
          description: "No other rule can fire for it. Check the process, `[metrics] listen` and the scrape job."
      - alert: DoorNotReady
        expr: door_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} serves no sandbox"
          description: "/readyz says why."
      - alert: DoorLogUnwritable
        expr: door_log_writable == 0 or increase(door_unrecorded_requests_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} answers 503, because it cannot write its log"
          description: "`door status` has the error. Free some space, or mend the disk."
      # An idle door signs a heartbeat at least every two minutes.
      - alert: DoorCheckpointStale
        expr: door_checkpoint_age_seconds > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has not signed its log for five minutes"
          description: "Newer records are not yet evidence. Its standard error says why."
      - alert: DoorDiskFilling
        expr: door_disk_free_bytes < 1e9 or predict_linear(door_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has under 1 GB, or six hours, of disk left"
          description: "Run `door store gc`, or `door audit rotate` and archive the sealed log."
      - alert: DoorFilesMissing
        expr: door_store_files{state="failed"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch some pinned files"
          description: "They answer 502. `door status` names them; in a fleet, run `door store push`."
      - alert: DoorReloadFailed
        expr: door_last_reload_successful == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a change, and serves the old policy"
          description: "A new denial is not in force. `door reload` says why."
      - alert: DoorSlowDisk
        expr: histogram_quantile(0.99, rate(door_log_sync_duration_seconds_bucket[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms to sync its log"
          description: "Every response waits for that. Give the state a faster disk."

  - name: door-fleet
    rules:
      - alert: DoorCutOff
        expr: door_fleet_cut_off == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has closed, because it cannot read the bucket or ship its log"
          description: "It could miss a revocation, or serve unseen by auditors. It opens again by itself when the bucket answers."
      # More are waiting than were written in five minutes, so the oldest is older than that.
      - alert: DoorLogNotShipped
        expr: door_fleet_unshipped_records > increase(door_log_records[5m])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not shipping its log"
          description: "Its newer records are on its own volume alone. Check that it may write to the bucket."
