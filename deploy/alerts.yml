# Alert rules for Prometheus. List this file under `rule_files`, and scrape every replica.
groups:
  - name: linserve
    rules:
      - alert: LinserveErrors
        expr: >
          sum(rate(linserve_requests_total{status=~"5..|429"}[5m]))
          / sum(rate(linserve_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Over 1% of requests fail, or are turned away for want of room.

      - alert: LinserveDatabaseDown
        expr: linserve_database_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has lost its database. Loaded models still score."

      - alert: LinserveLogDropsRows
        expr: sum by (model) (increase(linserve_log_dropped_rows_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Predictions of {{ $labels.model }} are missing from its log."

      # Every replica reads the same log, so `max` only merges their copies.
      - alert: LinserveModelIsWorse
        expr: >
          max by (model) (linserve_model_auc - linserve_served_auc) > 0.05
          and max by (model) (linserve_served_outcomes) >= 1000
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "The AUC of {{ $labels.model }} on its outcomes is {{ $value | printf \"%.2f\" }} below that of its training."

      - alert: LinserveColumnHasDrifted
        expr: >
          max by (model, column) (linserve_column_drift) >= 0.25
          and on (model) max by (model) (linserve_drift_rows) >= 1000
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.column }} has moved far from the training rows of {{ $labels.model }}."
