# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: Two replicas raise one drift alert, which outlasts their restart and ends when acknowledged
    interval: 1m
    input_series:
      - {series: 'reconiq_drift_alert{job="reconiq",instance="a",chart="7",scanner="CT 1",protocol="Chest",role="soft"}', values: 0x4 1x4 stale _ 1x4 0x20}
      - {series: 'reconiq_drift_alert{job="reconiq",instance="b",chart="7",scanner="CT 1",protocol="Chest",role="soft"}', values: 0x4 1x4 stale _ 1x4 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReconiqScannerDrift}
      - eval_time: 11m
        alertname: ReconiqScannerDrift
        exp_alerts:
          - exp_labels: {chart: '7', scanner: CT 1, protocol: Chest, role: soft, severity: warning, team: physics}
            exp_annotations:
              summary: Image quality has drifted on CT 1, Chest.
              description: Open the chart in reconiq. Acknowledge the alert, or reset the baseline if the change was meant.
      - {eval_time: 25m, alertname: ReconiqScannerDrift}

  - name: A flagged exam fires until it is marked as seen
    interval: 1m
    input_series:
      - {series: 'reconiq_flagged_exams{job="reconiq",instance="a"}', values: 0x4 2x4 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReconiqExamFlagged}
      - eval_time: 6m
        alertname: ReconiqExamFlagged
        exp_alerts:
          - exp_labels: {severity: warning, team: physics}
            exp_annotations:
              summary: An exam's dose or quality is far from its limits or its chart.
              description: Open Alerts in reconiq, look at each flagged exam, and mark it as seen.
      - {eval_time: 20m, alertname: ReconiqExamFlagged}

  - name: An overdue phantom scan fires until one arrives
    interval: 1m
    input_series:
      - {series: 'reconiq_phantom_overdue{job="reconiq",instance="a",scanner_id="1",scanner="CT 1"}', values: 0x4 1x4 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: ReconiqPhantomOverdue
        exp_alerts:
          - exp_labels: {scanner_id: '1', scanner: CT 1, severity: warning, team: physics}
            exp_annotations:
              summary: The phantom scan of CT 1 is overdue.
              description: Scan the phantom and send it to reconiq, or change the interval on the QA page.
      - {eval_time: 20m, alertname: ReconiqPhantomOverdue}

  - name: A role is down if it has no target or none answers, but not while one does
    interval: 1m
    input_series:
      - {series: 'up{job="reconiq",component="gateway",instance="a"}', values: 1x20}
      - {series: 'up{job="reconiq",component="gateway",instance="b"}', values: 0x20}
      - {series: 'up{job="reconiq",component="worker",instance="c"}', values: 1x4 0x9 1x5}
      - {series: 'up{job="reconiq",component="web",instance="d"}', values: 1x20}
      - {series: 'up{job="reconiq",component="perceptual",instance="e"}', values: 1x4 stale _x9 1x5}
      - {series: 'up{job="reconiq",component="detectability",instance="f"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: ReconiqRoleDown}
      - eval_time: 11m
        alertname: ReconiqRoleDown
        exp_alerts:
          - exp_labels: {component: worker, severity: critical}
            exp_annotations:
              summary: No worker replica answers.
              description: Read its log. A role also answers no scrape if Prometheus has the wrong token.
          - exp_labels: {component: perceptual, severity: critical}
            exp_annotations:
              summary: No perceptual replica answers.
              description: Read its log. A role also answers no scrape if Prometheus has the wrong token.
      - {eval_time: 17m, alertname: ReconiqRoleDown}

  - name: The database is lost by one replica, and never reached by another
    interval: 1m
    input_series:
      - {series: 'up{job="reconiq",component="gateway",instance="a"}', values: 1x20}
      - {series: 'up{job="reconiq",component="worker",instance="b"}', values: 1x20}
      - {series: 'up{job="reconiq",component="web",instance="c"}', values: 1x20}
      - {series: 'up{job="reconiq",component="perceptual",instance="d"}', values: 1x20}
      - {series: 'reconiq_database_up{job="reconiq",instance="a"}', values: 1 0x9 1x9}
      - {series: 'reconiq_database_up{job="reconiq",instance="b"}', values: _x11 1x9}
      - {series: 'reconiq_database_up{job="reconiq",instance="c"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReconiqDatabaseUnreachable}
      - eval_time: 7m
        alertname: ReconiqDatabaseUnreachable
        exp_alerts:
          - exp_labels: {component: gateway, severity: critical}
            exp_annotations:
              summary: A gateway replica cannot use the database.
              description: Images are refused and nothing is scored. Its log says whether the database is away, locked, read-only, corrupt or not migrated.
          - exp_labels: {component: worker, severity: critical}
            exp_annotations:
              summary: A worker replica cannot use the database.
              description: Images are refused and nothing is scored. Its log says whether the database is away, locked, read-only, corrupt or not migrated.
      - {eval_time: 13m, alertname: ReconiqDatabaseUnreachable}

  - name: A moment of refusals passes, and lasting ones alert
    interval: 1m
    input_series:
      - {series: 'reconiq_dicom_stores_total{job="reconiq",status="0000"}', values: 0+100x60}
      - {series: 'reconiq_dicom_stores_total{job="reconiq",status="A700"}', values: 0 50x19 50+10x40 450x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: ReconiqImagesRefused}
      - eval_time: 35m
        alertname: ReconiqImagesRefused
        exp_alerts:
          - exp_labels: {status: A700, severity: critical}
            exp_annotations:
              summary: Images are being refused with status A700.
              description: A700 means that the spool is full or away, or the database is. The gateway's log says which.
      - {eval_time: 70m, alertname: ReconiqImagesRefused}

  - name: One stranger passes, and a PACS that keeps being turned away alerts
    interval: 1m
    input_series:
      - {series: 'reconiq_dicom_rejections_total{job="reconiq",reason="unknown_caller"}', values: 0 1x39 1+1x60 61x30}
    alert_rule_test:
      - {eval_time: 35m, alertname: ReconiqSendersRejected}
      - eval_time: 80m
        alertname: ReconiqSendersRejected
        exp_alerts:
          - exp_labels: {reason: unknown_caller, severity: warning}
            exp_annotations:
              summary: "DICOM associations keep being rejected: unknown_caller."
              description: If the PACS has a new address or title, change dicom.allow.
      - {eval_time: 125m, alertname: ReconiqSendersRejected}

  - name: The spool will fill
    interval: 1m
    input_series:
      - {series: 'reconiq_spool_room_bytes{job="reconiq",instance="a"}', values: 100000000000x60 100000000000-1000000000x80}
    alert_rule_test:
      - {eval_time: 60m, alertname: ReconiqSpoolFilling}
      - eval_time: 130m
        alertname: ReconiqSpoolFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The spool is nearly full, or will be within two hours.
              description: Enlarge it, or shorten spool.retention_hours.

  - name: The spool is steady but nearly full
    interval: 1m
    input_series:
      - {series: 'reconiq_spool_room_bytes{job="reconiq",instance="a"}', values: 1000000000x40 90000000000x20}
    alert_rule_test:
      - eval_time: 30m
        alertname: ReconiqSpoolFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The spool is nearly full, or will be within two hours.
              description: Enlarge it, or shorten spool.retention_hours.
      - {eval_time: 45m, alertname: ReconiqSpoolFilling}

  - name: A wait is not added up over replicas
    interval: 1m
    input_series:
      - {series: 'reconiq_backlog_oldest_seconds{job="reconiq",instance="a"}', values: 600x19 1000x20 0x5}
      - {series: 'reconiq_backlog_oldest_seconds{job="reconiq",instance="b"}', values: 600x19 1000x20 0x5}
    alert_rule_test:
      - {eval_time: 19m, alertname: ReconiqBacklogStale}
      - eval_time: 31m
        alertname: ReconiqBacklogStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A series has waited over 15 minutes to be scored.
              description: Check that workers can reach the scoring services, then add replicas of whichever role is busy.
      - {eval_time: 43m, alertname: ReconiqBacklogStale}

  - name: Quarantined series are counted once
    interval: 1m
    input_series:
      - {series: 'reconiq_series{job="reconiq",instance="a",state="quarantined"}', values: 0x19 3x20 0x5}
      - {series: 'reconiq_series{job="reconiq",instance="b",state="quarantined"}', values: 0x19 3x20 0x5}
      - {series: 'reconiq_series{job="reconiq",instance="a",state="waiting"}', values: 9x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: ReconiqSeriesQuarantined}
      - eval_time: 36m
        alertname: ReconiqSeriesQuarantined
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 3 series could not be scored.
              description: reconiq lists them with their reasons, to retry or discard.
      - {eval_time: 43m, alertname: ReconiqSeriesQuarantined}

  - name: Reports stay unsent
    interval: 1m
    input_series:
      - {series: 'reconiq_outbox_messages{job="reconiq",kind="report"}', values: 1+1x70 0x5}
      - {series: 'reconiq_outbox_messages{job="reconiq",kind="alert"}', values: 1x30 0x40}
    alert_rule_test:
      - {eval_time: 50m, alertname: ReconiqMessagesUnsent}
      - eval_time: 65m
        alertname: ReconiqMessagesUnsent
        exp_alerts:
          - exp_labels: {kind: report, severity: warning}
            exp_annotations:
              summary: The report outbox has not been empty for an hour.
              description: The PACS or the webhook is refusing or out of reach. The worker's log says why.
      - {eval_time: 73m, alertname: ReconiqMessagesUnsent}

  - name: A report that is given up on alerts for a day
    interval: 5m
    input_series:
      - {series: 'reconiq_reports_undelivered{job="reconiq"}', values: 2x11 3x320}
    alert_rule_test:
      - {eval_time: 50m, alertname: ReconiqReportsUndelivered}
      - eval_time: 65m
        alertname: ReconiqReportsUndelivered
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Reports to the PACS were given up on in the last day.
              description: The Queue page lists them with their reasons. Send a series again to retry its report.
      - {eval_time: 26h, alertname: ReconiqReportsUndelivered}

  - name: Faults alert, and callers' mistakes do not
    interval: 1m
    input_series:
      - {series: 'reconiq_grpc_calls_total{job="reconiq",component="perceptual",code="INTERNAL"}', values: 0x19 0+1x30 30x20}
      - {series: 'reconiq_grpc_calls_total{job="reconiq",component="web",code="INVALID_ARGUMENT"}', values: 0+5x50}
    alert_rule_test:
      - {eval_time: 19m, alertname: ReconiqScoringErrors}
      - eval_time: 40m
        alertname: ReconiqScoringErrors
        exp_alerts:
          - exp_labels: {component: perceptual, severity: warning}
            exp_annotations:
              summary: Calls to perceptual keep failing inside reconiq.
              description: Its log has the stack for each request id.
      - {eval_time: 65m, alertname: ReconiqScoringErrors}

  - name: The first refusal of a model alerts, for an hour
    interval: 1m
    input_series:
      - {series: 'reconiq_model_refusals_total{job="reconiq",name="perceptual-ct"}', values: _x10 1x90}
    alert_rule_test:
      - {eval_time: 5m, alertname: ReconiqModelRefused}
      - eval_time: 12m
        alertname: ReconiqModelRefused
        exp_alerts:
          - exp_labels: {name: perceptual-ct, severity: warning}
            exp_annotations:
              summary: A promoted perceptual-ct bundle does not load.
              description: The old one still serves, but a replica that restarts will fail. Run `reconiq models verify`.
      - {eval_time: 80m, alertname: ReconiqModelRefused}

  - name: One replica misses a promotion
    interval: 1m
    input_series:
      - {series: 'reconiq_model_info{job="reconiq",instance="a",name="detectability",version="1"}', values: 1x9 0x40}
      - {series: 'reconiq_model_info{job="reconiq",instance="a",name="detectability",version="2"}', values: _x10 1x40}
      - {series: 'reconiq_model_info{job="reconiq",instance="b",name="detectability",version="1"}', values: 1x29 0x20}
      - {series: 'reconiq_model_info{job="reconiq",instance="b",name="detectability",version="2"}', values: _x30 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: ReconiqModelsDiffer}
      - eval_time: 27m
        alertname: ReconiqModelsDiffer
        exp_alerts:
          - exp_labels: {name: detectability, severity: warning}
            exp_annotations:
              summary: Replicas serve different versions of detectability.
              description: Their scores are not comparable. Check that they share one models folder and one image.
      - {eval_time: 35m, alertname: ReconiqModelsDiffer}

  - name: A sender that keeps being aborted raises an alert until it stops, and one that only omits the release does not
    interval: 1m
    input_series:
      - {series: 'reconiq_dicom_aborts_total{job="reconiq",instance="a",reason="bad_request"}', values: 0+1x40 40x40}
      - {series: 'reconiq_dicom_aborts_total{job="reconiq",instance="a",reason="cut_off"}', values: 0x4 1x75}
      - {series: 'reconiq_dicom_aborts_total{job="reconiq",instance="a",reason="unreleased"}', values: 0+1x80}
    alert_rule_test:
      - {eval_time: 20m, alertname: ReconiqAssociationsAborted}
      - eval_time: 35m
        alertname: ReconiqAssociationsAborted
        exp_alerts:
          - exp_labels: {reason: bad_request, severity: warning}
            exp_annotations:
              summary: "DICOM associations keep being aborted: bad_request."
              description: A sender's images are not arriving. The gateway's log gives its address and the cause.
      - {eval_time: 60m, alertname: ReconiqAssociationsAborted}

  - name: A scanner that falls silent alerts until it sends again
    interval: 1m
    input_series:
      - {series: 'reconiq_scanner_stalled{job="reconiq",instance="a",scanner_id="3",scanner="CT 1"}', values: _x5 1x10 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: ReconiqScannerStalled}
      - eval_time: 10m
        alertname: ReconiqScannerStalled
        exp_alerts:
          - exp_labels: {scanner_id: '3', scanner: CT 1, severity: warning, team: physics}
            exp_annotations:
              summary: CT 1 has stopped sending, so its charts say nothing about today.
              description: Check the PACS's forwarding rule. If the scanner is out of use, mark it so on its page in reconiq.
      - {eval_time: 22m, alertname: ReconiqScannerStalled}

  - name: A refused token alerts until series are scored, and a service that is only busy does not
    interval: 1m
    input_series:
      - {series: 'reconiq_series_jobs_total{job="reconiq",outcome="postponed"}', values: 0+6x50 300x20}
      - {series: 'reconiq_series_jobs_total{job="reconiq",outcome="stored"}', values: 0+2x70}
      - {series: 'reconiq_series_scored_total{job="reconiq"}', values: 0+1x20 20x29 21+1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: ReconiqScoringStalled}
      - eval_time: 40m
        alertname: ReconiqScoringStalled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Series are waiting or failing, and none is being scored.
              description: The top of the dashboard and the worker's log give the cause. Check scoring.address and its token.
      - {eval_time: 53m, alertname: ReconiqScoringStalled}

  - name: Series that all end in quarantine alert until one is scored, and a few among scored ones do not
    interval: 5m
    input_series:
      - {series: 'reconiq_series_jobs_total{job="reconiq",outcome="quarantined"}', values: 0+1x40}
      - {series: 'reconiq_series_scored_total{job="reconiq"}', values: 0+1x12 12x19 13x8}
    alert_rule_test:
      - {eval_time: 100m, alertname: ReconiqScoringStalled}
      - eval_time: 140m
        alertname: ReconiqScoringStalled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Series are waiting or failing, and none is being scored.
              description: The top of the dashboard and the worker's log give the cause. Check scoring.address and its token.
      - {eval_time: 170m, alertname: ReconiqScoringStalled}

  - name: One process that runs every role loses its database and gets it back
    interval: 1m
    input_series:
      - {series: 'up{job="reconiq",instance="a"}', values: 1x20}
      - {series: 'reconiq_database_up{job="reconiq",instance="a"}', values: 1 0x9 1x9}
    alert_rule_test:
      - {eval_time: 8m, alertname: ReconiqRoleDown}
      - eval_time: 8m
        alertname: ReconiqDatabaseUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A reconiq replica cannot use the database.
              description: Images are refused and nothing is scored. Its log says whether the database is away, locked, read-only, corrupt or not migrated.
      - {eval_time: 12m, alertname: ReconiqDatabaseUnreachable}
