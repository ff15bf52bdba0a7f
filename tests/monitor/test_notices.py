"""Notices, which go only to servers that these tests start on loopback."""

import logging
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import servers

import tabscope
from tabscope.report.timeline import monitor_page

TOKEN = "s3cr3tT0k3n"
EVERYWHERE = ("North", "South", "East")


@pytest.fixture
def notifying(regional, tmp_path, webhook):
    """A maker of monitors of one state, which by default notify the webhook."""

    def made(*paths, **options):
        urls = [f"json://{webhook.address}/{path}" for path in paths or ["hook"]]
        options = {
            "id": "id",
            "state": tmp_path / "state",
            "notify": urls,
            "tolerance": 0.25,
        } | options
        return tabscope.Monitor(regional(250), "default", 60, predictions="score", **options)

    return made


@pytest.fixture
def batch(regional):
    return lambda seed, harmed=False: regional(60, seed, failing=EVERYWHERE if harmed else ())


@pytest.fixture
def command(regional, batch, tmp_path):
    """The arguments of a run whose one batch is harmed."""
    regional(250).to_csv(tmp_path / "reference.csv", index=False)
    batch(1, harmed=True).to_csv(tmp_path / "batch.csv", index=False)
    options = ["--target", "default", "--id", "id", "--predictions", "score", "--window", "60"]
    tables = [tmp_path / "reference.csv", tmp_path / "batch.csv"]
    return ["monitor", *options, "--state", tmp_path / "state", *tables]


def titles(webhook, path="/hook"):
    found = [own["title"] for own in webhook.received if own["path"] == path]
    return [title.replace(": the model of 'default', window", "") for title in found]


def test_each_alarm_and_its_end_goes_once_however_the_batches_are_cut(notifying, batch, webhook):
    batches = [batch(seed, harmed) for seed, harmed in enumerate([0, 1, 1, 0, 0, 1], 1)]
    monitor = notifying()
    for rows in [*batches, *batches]:
        monitor.update(rows)
    notifying("whole", state=None).update(pd.concat(batches))
    expected = [
        "Performance alarm 1",
        "Performance alarm 2",
        "Alarm ended 3",
        "Performance alarm 5",
    ]
    assert titles(webhook) == titles(webhook, "/whole") == expected
    alarm, _, end, _ = webhook.received[:4]
    assert (alarm["type"], end["type"]) == ("failure", "success")
    assert alarm["message"].startswith(monitor.windows[1].reason)
    assert "\nWhat to do: " in alarm["message"]
    assert not any(cell in str(webhook.received) for rows in batches for cell in rows["id"])


def test_an_alarm_from_late_labels_stands_until_later_labels_end_it(notifying, batch, webhook):
    monitor, harmed, sound = notifying(), batch(1, harmed=True), batch(2)
    monitor.update(harmed.drop(columns="default"))
    monitor.add_labels(harmed[["id", "default"]])
    monitor.update(sound.drop(columns="default"))
    monitor.add_labels(sound[["id", "default"]][:3])
    assert "Alarm ended" not in str(titles(webhook))
    monitor.add_labels(sound[["id", "default"]])
    assert (titles(webhook)[0], titles(webhook)[-1]) == ("Performance alarm 0", "Alarm ended 1")


def test_a_segments_notice_names_it_and_it_is_still_named_while_the_alarm_stands(regional, webhook):
    regions = ["South", "North", "North", "East"]
    options = {"predictions": "score", "segment": "region", "notify": f"json://{webhook.address}/"}
    monitor = tabscope.Monitor(regional(400, 0, regions), "default", 200, **options)
    monitor.update(regional(200, 1, regions, failing=["South"]))
    assert (
        "\nWhat to do: Find what has changed in region 'South'." in webhook.received[0]["message"]
    )
    monitor.update(regional(200, 2, regions).drop(columns="default"))
    assert monitor.windows[1].failing_segments == []  # no other region is blamed for that harm
    timeline = monitor.to_dict()
    timeline["windows"][1] |= {"alarm": True, "kind": "performance", "reason": "It goes on."}
    page = monitor_page(timeline)
    assert "Failing segments: region &#39;South&#39;." in page and "<th>In window 0</th>" in page


def test_a_notice_that_fails_is_kept_for_that_url_alone(notifying, batch, webhook):
    webhook.status_of = lambda path: 503 if path == "/down" else 200
    monitor = notifying("down", "hook")
    monitor.update(batch(1, harmed=True))
    monitor.update(batch(2))
    (note,) = (note for note in monitor.notes if "notice" in note)
    assert note.startswith("2 notices could not be sent to URL 1 (JSON): ") and "503" in note
    without = notifying(notify=[])
    assert without.send_notices() == 2
    assert without.notes[-1].startswith("The state keeps 2 notices still to be sent.")
    assert "tabscope_unsent_notices 2.0" in without.to_prometheus()

    webhook.status_of = lambda path: 200
    assert notifying("hook", "down").send_notices() == 0
    assert titles(webhook) == titles(webhook, "/down") == ["Performance alarm 0", "Alarm ended 1"]


def test_a_mended_url_gets_what_was_kept_and_an_added_one_only_what_stands(
    notifying, batch, webhook
):
    webhook.status_of = lambda path: 404 if path == "/typo" else 200
    notifying("typo").update(batch(1, harmed=True))
    notifying(notify=[]).update(batch(2))
    notifying().update(batch(3, harmed=True))
    notifying("hook", "added").send_notices()
    assert titles(webhook) == ["Performance alarm 0", "Alarm ended 1", "Performance alarm 2"]
    assert titles(webhook, "/added") == ["Performance alarm 2"]


def test_two_runs_at_once_send_a_notice_once(notifying, batch, webhook):
    notifying(notify=[]).update(batch(1, harmed=True))
    monitors = [notifying() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(tabscope.Monitor.send_notices, monitors)) == [0, 0, 0]
    assert titles(webhook) == ["Performance alarm 0"]


@pytest.mark.parametrize(
    ("step", "copies"),
    [("Recipient.send", 1), pytest.param("Outbox.mark_sent", 2, marks=pytest.mark.slow)],
)
def test_a_kill_loses_neither_an_alarm_nor_its_notice(step, copies, command, run, webhook):
    arguments = [*map(str, command), "--notify", f"json://{webhook.address}/hook"]
    program = f"""
import os, signal, sys
from tabscope.cli import main
from tabscope.monitor.outbox import Outbox
from tabscope.monitor.recipients import Recipient
{step} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])"""
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == -9
    for _ in range(2):
        assert run(*arguments, "--fail-on", "performance")[0] == 3
    assert titles(webhook) == ["Performance alarm 0"] * copies


def test_an_alarm_is_sent_although_a_later_batch_of_the_run_is_refused(
    command, run, webhook, monkeypatch
):
    monkeypatch.setenv(
        "TABSCOPE_NOTIFY", f"json://{webhook.address}/hook, json://{webhook.address}/b"
    )
    assert run(*command, "missing.csv")[0] == 2
    assert titles(webhook) == titles(webhook, "/b") == ["Performance alarm 0"]


def test_no_token_reaches_an_output_a_log_or_the_state(command, run, webhook, tmp_path, caplog):
    caplog.set_level(1)
    webhook.status_of = lambda path: 200 if "good" in path else 401
    urls = [
        f"json://me:{TOKEN}@{webhook.address}/{path}/{TOKEN}?+X-Key={TOKEN}&-key={TOKEN}"
        for path in ("good", "bad")
    ]
    outputs = [f"--{kind}={tmp_path / kind}" for kind in ("html", "json", "table", "prometheus")]
    status, *printed = run(*command, *outputs, *(f"--notify={url}" for url in urls))
    assert (status, len(webhook.received)) == (0, 1)
    assert "1 notice could not be sent to URL 2" in printed[1]
    for wrong in ([f"--notify=nonesuch://{TOKEN}"], [f"--notify={TOKEN}"], ["--notify", *urls]):
        status, *more = run(*command, *wrong)
        printed += more
        assert status == 2
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert TOKEN not in str([printed, files, caplog.text, [vars(own) for own in caplog.records]])
    logging.getLogger("urllib3").debug("Other logging goes on.")
    assert "Other logging goes on." in caplog.text


def test_a_copy_of_a_monitor_has_no_url_and_loses_no_notice(notifying, batch, webhook):
    monitor = notifying(TOKEN)
    pickled = pickle.dumps(monitor)
    assert TOKEN.encode() not in pickled and TOKEN not in repr(vars(monitor))
    pickle.loads(pickled).update(batch(1, harmed=True))
    assert webhook.received == []
    assert monitor.send_notices() == 0
    assert titles(webhook, f"/{TOKEN}") == ["Performance alarm 0"]


def test_users_text_stays_text_in_a_mail(regional):
    nasty = "<img src=x onerror=alert(1)>\r\nBcc: other@localhost @everyone"
    regions = [nasty, *["North"] * 9]
    with servers.mail_server() as server:
        url = f"mailto://{server.address}?from=monitor@example.test&to=team@example.test&smtp=127.0.0.1"
        url += "&format=html"
        options = {"predictions": "score", "segment": "region", "notify": url, "name": nasty}
        monitor = tabscope.Monitor(regional(400, 0, regions), "default", 300, id="id", **options)
        monitor.update(regional(300, 1, regions, failing=[nasty]))
    (mail,) = server.received
    page = mail.get_body(("html",)).get_content()
    assert (mail["Bcc"], "<img" in page, "&lt;img" in page) == (None, False, True)
    assert "@everyone" not in page + mail["Subject"]
    assert mail["Subject"].startswith(r"Performance alarm: <img src=x onerror=alert(1)>\r\nBcc:")


def test_a_damaged_notice_is_named(notifying, batch, tmp_path):
    notifying(notify=[]).update(batch(1, harmed=True))
    with sqlite3.connect(tmp_path / "state" / "state.db") as file:
        file.execute("UPDATE notices SET json = '{}'")
    with pytest.raises(tabscope.InputError, match=r"state\.db is damaged at 'kind'"):
        notifying().send_notices()
