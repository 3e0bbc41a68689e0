groups:
  - name: hermes-upkeep
    rules:
      - alert: HermesUpkeepSilent
        expr: time() - hermes_upkeep_updated_timestamp_seconds > 600
        labels: { severity: critical }
        annotations:
          summary: "hermes-upkeep on {{ $labels.instance }} has written no metrics for 10 minutes"
      - alert: HermesCheckFailing
        expr: hermes_upkeep_check_state{state="failing"} == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.check }} is failing for profile {{ $labels.profile }} on {{ $labels.instance }}"
      - alert: HermesCheckUnknown
        expr: hermes_upkeep_check_state{state="unknown"} == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.check }} cannot tell for profile {{ $labels.profile }} on {{ $labels.instance }}"
      - alert: HermesBackupStale
        expr: time() - (hermes_upkeep_backup_timestamp_seconds > 0) > 2 * 86400
        labels: { severity: warning }
        annotations:
          summary: "Profile {{ $labels.profile }} on {{ $labels.instance }} has no good backup from the last two days"
      - alert: HermesAlertsUndelivered
        expr: hermes_upkeep_undelivered_alerts > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Telegram alerts from {{ $labels.instance }} are not getting through"
