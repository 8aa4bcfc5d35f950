import json
import os
import re
import shlex
import signal
import subprocess

import httpx

from tests.programs import RECONIQ, reconiq


def test_the_demo_raises_its_alerts_and_flags_serves_until_interrupted_and_ignores_a_sites_settings(tmp_path):
    site = {
        "TMPDIR": str(tmp_path),
        "RECONIQ_DATA_DIR": str(tmp_path / "real"),
        "RECONIQ_DICOM_AE_TITLE": "REAL",
    }
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, "env": os.environ | site}
    as_a_background_job = ["sh", "-c", 'trap "" INT; exec "$0" demo --serve', RECONIQ]
    with subprocess.Popen(as_a_background_job, **options) as demo:
        try:
            output = ""
            while "Ctrl-C" not in output:
                output += (line := demo.stdout.readline())
                assert line, output
            url = re.search(r"Dashboard: (http://127\.0\.0\.1:\d+)", output)[1]
            review_path = re.search(r"/review\S+", output)[0]
            page, metrics, review = (
                httpx.get(url + path, timeout=60, trust_env=False).text
                for path in ("/", "/metrics", review_path)
            )
            demo.send_signal(signal.SIGINT)
            demo.wait(timeout=120)
        finally:
            demo.kill()
        *_, again = demo.stdout.read().splitlines()
    assert demo.returncode == 0

    assert output.index("synthetic") < output.index("d′") < output.index("RECONIQ@127.0.0.1")
    alert, waste, coil = sorted(re.findall("Alert: (.*)", output))
    assert alert.startswith("CT Emergency") and "noise rose" in alert and "software 4.2 became 5.0" in alert
    assert re.search("Spine coil: .*SNR fell", coil) and "Only this coil moved" in coil
    assert waste.startswith("CT Main") and re.search(r"dose rose (5\d|6\d)% and d′ did not", waste)
    assert re.search("Flagged: CT Outpatients.*times the usual.*times the reference level", output)
    assert re.search("Phantom alert: CT Outpatients, Daily QA.*Water reads 1[01]", output)
    assert "CT Outpatients: fail; CT Emergency: overdue" in output and "CT Main: pass" in output
    assert "Flagged: CT Main" not in output
    assert "CT Emergency" in page and "Chest follow-up" in review
    assert sorted(re.findall(r'reconiq_drift_alert{.*scanner="(.*?)".*} 1', metrics)) == [
        "CT Emergency",
        "CT Main",
        "CT Outpatients",
        "MR 1.5 T",
    ]
    assert not (tmp_path / "real").exists()

    results = [
        json.loads(line) for line in reconiq("results", "--json", *shlex.split(again)[2:]).stdout.splitlines()
    ]
    assert {(result["modality"], result["status"]) for result in results} == {
        ("CT", "scored"),
        ("MR", "scored"),
    }
