# For both Compose and the chart. The chart narrows the job's selector to its own release, and gives every
# alert the release's namespace as a label. A target without a `component` label runs every role.
# Every replica reports the whole fleet's backlog and charts, so those are aggregated with max.
groups:
  - name: reconiq-quality
    rules:
      - alert: ReconiqScannerDrift
        # Looks back, so that a restart of the web role does not resolve it and raise it again.
        expr: max by (chart, scanner, protocol, role) (max_over_time(reconiq_drift_alert{job="reconiq"}[5m])) == 1
        labels: {severity: warning, team: physics}
        annotations:
          summary: "Image quality has drifted on {{ $labels.scanner }}, {{ $labels.protocol }}."
          description: Open the chart in reconiq. Acknowledge the alert, or reset the baseline if the change was meant.

      - alert: ReconiqExamFlagged
        expr: max(max_over_time(reconiq_flagged_exams{job="reconiq"}[5m])) > 0
        labels: {severity: warning, team: physics}
        annotations:
          summary: An exam's dose or quality is far from its limits or its chart.
          description: Open Alerts in reconiq, look at each flagged exam, and mark it as seen.

      - alert: ReconiqPhantomOverdue
        expr: max by (scanner_id, scanner) (max_over_time(reconiq_phantom_overdue{job="reconiq"}[5m])) == 1
        labels: {severity: warning, team: physics}
        annotations:
          summary: "The phantom scan of {{ $labels.scanner }} is overdue."
          description: Scan the phantom and send it to reconiq, or change the interval on the QA page.

      - alert: ReconiqScannerStalled
        expr: max by (scanner_id, scanner) (max_over_time(reconiq_scanner_stalled{job="reconiq"}[5m])) == 1
        labels: {severity: warning, team: physics}
        annotations:
          summary: "{{ $labels.scanner }} has stopped sending, so its charts say nothing about today."
          description: Check the PACS's forwarding rule. If the scanner is out of use, mark it so on its page in reconiq.

  - name: reconiq-service
    rules:
      - alert: ReconiqRoleDown
        # Each role is named, because a role without pods has no target that could be down.
        # deploy/generate.py writes the model families between worker and web.
        expr: |
          (
            label_replace(vector(1), "component", "gateway", "", "")
            or label_replace(vector(1), "component", "worker", "", "")
            or label_replace(vector(1), "component", "detectability", "", "")
            or label_replace(vector(1), "component", "perceptual", "", "")
            or label_replace(vector(1), "component", "web", "", "")
          ) unless on (component) up{job="reconiq"} == 1
          unless on () up{job="reconiq",component=""} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.component }} replica answers."
          description: Read its log. A role also answers no scrape if Prometheus has the wrong token.

      - alert: ReconiqDatabaseUnreachable
        # A role that has been waiting for the database since its start reports nothing about it.
        expr: |
          count by (component) (
            up{job="reconiq",component=~"gateway|worker|web|"} == 1
            unless on (instance) reconiq_database_up{job="reconiq"} == 1
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'A {{ or $labels.component "reconiq" }} replica cannot use the database.'
          description: Images are refused and nothing is scored. Its log says whether the database is away, locked, read-only, corrupt or not migrated.

      - alert: ReconiqScoringStalled
        # A worker postpones a series only in an outage, such as a refused token or a scoring service that is down.
        # The outcome "stored" would be no sign of health, because it counts skipped localizers too.
        expr: |
          (
            sum(rate(reconiq_series_jobs_total{job="reconiq",outcome="postponed"}[5m])) > 0
            unless sum(rate(reconiq_series_scored_total{job="reconiq"}[5m])) > 0
          ) or (
            sum(increase(reconiq_series_jobs_total{job="reconiq",outcome="quarantined"}[1h])) >= 5
            unless sum(increase(reconiq_series_scored_total{job="reconiq"}[1h])) > 0
          )
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Series are waiting or failing, and none is being scored.
          description: The top of the dashboard and the worker's log give the cause. Check scoring.address and its token.

      - alert: ReconiqImagesRefused
        expr: sum by (status) (rate(reconiq_dicom_stores_total{job="reconiq",status=~"A700|0110"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Images are being refused with status {{ $labels.status }}."
          description: A700 means that the spool is full or away, or the database is. The gateway's log says which.

      - alert: ReconiqSendersRejected
        expr: sum by (reason) (rate(reconiq_dicom_rejections_total{job="reconiq"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "DICOM associations keep being rejected: {{ $labels.reason }}."
          description: If the PACS has a new address or title, change dicom.allow.

      - alert: ReconiqAssociationsAborted
        # A sender that hangs up between two images has lost nothing, so "unreleased" is left out.
        expr: sum by (reason) (rate(reconiq_dicom_aborts_total{job="reconiq",reason!="unreleased"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "DICOM associations keep being aborted: {{ $labels.reason }}."
          description: A sender's images are not arriving. The gateway's log gives its address and the cause.

      - alert: ReconiqSpoolFilling
        expr: |
          min(reconiq_spool_room_bytes{job="reconiq"}) < 2 * 2^30
          or min(predict_linear(reconiq_spool_room_bytes{job="reconiq"}[1h], 2 * 3600)) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The spool is nearly full, or will be within two hours.
          description: Enlarge it, or shorten spool.retention_hours.

      - alert: ReconiqBacklogStale
        expr: max(reconiq_backlog_oldest_seconds{job="reconiq"}) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A series has waited over 15 minutes to be scored.
          description: Check that workers can reach the scoring services, then add replicas of whichever role is busy.

      - alert: ReconiqSeriesQuarantined
        expr: max(reconiq_series{job="reconiq",state="quarantined"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} series could not be scored."
          description: reconiq lists them with their reasons, to retry or discard.

      - alert: ReconiqMessagesUnsent
        expr: max by (kind) (reconiq_outbox_messages{job="reconiq"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} outbox has not been empty for an hour."
          description: The PACS or the webhook is refusing or out of reach. The worker's log says why.

      - alert: ReconiqReportsUndelivered
        expr: max(reconiq_reports_undelivered{job="reconiq"}) > min(min_over_time(reconiq_reports_undelivered{job="reconiq"}[1d]))
        labels: {severity: warning}
        annotations:
          summary: Reports to the PACS were given up on in the last day.
          description: The Queue page lists them with their reasons. Send a series again to retry its report.

      - alert: ReconiqScoringErrors
        expr: sum by (component) (rate(reconiq_grpc_calls_total{job="reconiq",code=~"INTERNAL|UNKNOWN"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.component }} keep failing inside reconiq."
          description: Its log has the stack for each request id.

      - alert: ReconiqModelRefused
        # Not increase(), which misses the refusal that creates the series.
        expr: |
          count by (name) (
            reconiq_model_refusals_total{job="reconiq"} > 0
            unless reconiq_model_refusals_total{job="reconiq"} == reconiq_model_refusals_total{job="reconiq"} offset 1h
          )
        labels: {severity: warning}
        annotations:
          summary: "A promoted {{ $labels.name }} bundle does not load."
          description: The old one still serves, but a replica that restarts will fail. Run `reconiq models verify`.

      - alert: ReconiqModelsDiffer
        expr: count by (name) (count by (name, version) (reconiq_model_info{job="reconiq"} == 1)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Replicas serve different versions of {{ $labels.name }}."
          description: Their scores are not comparable. Check that they share one models folder and one image.
