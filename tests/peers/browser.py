"""Drives the dashboard in headless Chromium, and leaves screenshots in the working folder.

browser.py buttons URL TOKEN
    Signs in, and uses every button. It expects the trigger `t`, with a long interval, the parked rows
    2 to 7, and a script that now succeeds unless there is a file `hold`.
browser.py stale URL
    Watches the page while the runner freezes, thaws and dies.
browser.py search URL TRIGGER...
    Searches for rows with a key of two columns. Each trigger is paused, has sent one row, and has another waiting.
browser.py controls URL
    For the at-most-once trigger `t`, with 300 rows that only its status column shows as parked.
browser.py followers URL
    For the capture `u` with the followers `copy` and `t`, which is paused with one change waiting.
browser.py ledger URL
    Watches the page while the ledger freezes, stops and comes back.

It asks the test for a step by a line in the file `step`, and waits until that file is empty again.
"""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import ElementNotInteractableException, StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.ui import WebDriverWait


def text():
    return browser.execute_script("return document.body.innerText")


def until_shown(words, shown=True):
    wait.until(lambda _: (words in text()) == shown, f"{words!r} shown: {shown}")


def element(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def until_gone(selector):
    wait.until(lambda _: not browser.find_elements(By.CSS_SELECTOR, selector), f"{selector} is gone")


def click(selector):
    wait.until(lambda _: element(selector).click() or True, selector)


def type_in(selector, *keys):
    wait.until(lambda _: element(selector).send_keys(*keys) or True, selector)


def double_click(selector):
    """With time between the clicks for the page to change."""
    wait.until(lambda _: ActionChains(browser, 0).move_to_element(element(selector)).perform() or True, selector)
    ActionChains(browser, 0).click().pause(0.25).click().perform()


def confirm(selector):
    type_in(selector, Keys.ENTER)
    wait.until(alert_is_present()).accept()


def ask_for(step):
    Path("step").write_text(f"{step}\n")
    wait.until(lambda _: not Path("step").read_text(), step)


def until_refreshed():
    browser.execute_script("document.querySelector('.tiles').id = 'old'")
    until_gone("#old")


def is_in_view(selector):
    script = """const box = document.querySelector(arguments[0]).getBoundingClientRect();
        return box.width > 0 && box.left >= 0 && box.top >= 0 && box.right <= innerWidth && box.bottom <= innerHeight"""
    return browser.execute_script(script, selector)


def as_on_a_phone():
    phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)


def screenshots(name, *in_narrow_view):
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        browser.save_screenshot(f"{name}-{scheme}.png")
    as_on_a_phone()
    browser.save_screenshot(f"{name}-narrow.png")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390, "the page is too wide"
    assert all(map(is_in_view, in_narrow_view)), in_narrow_view
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def buttons(url, token):
    browser.get(f"{url}/triggers/t")
    type_in("#token", "wrong", Keys.ENTER)
    until_shown("That is not the token")
    type_in("#token", token, Keys.ENTER)
    until_shown("Parked and failing rows")
    assert "<b>cannot</b> take this" in text()
    assert "rowcall requeue" not in text()
    screenshots("trigger", ".state", "#pause-t", "#parked-0-requeue-t", "#key")

    double_click("#requeue-row-2")
    until_gone("#requeue-row-2")
    until_refreshed()
    type_in("#requeue-row-3", Keys.ENTER)
    until_gone("#requeue-row-3")
    ActionChains(browser).send_keys(Keys.ENTER).perform()
    until_refreshed()
    confirm("#discard-row-4")
    until_shown("Discarded the change of 4")
    until_refreshed()
    browser.execute_script("const row = document.querySelector('#requeue-row-5'); row.value = 99; row.click()")
    until_shown("Not done: no row with the key `99`")
    until_refreshed()
    assert "Not done" in text() and is_in_view("#feedback"), "the answer did not stay"

    click(".brand")
    until_shown("Parked, failing since")
    screenshots("overview", ".state", "#pause-t", "#fire-t", ".notices .notice")
    type_in("#q", "nonesuch", Keys.ENTER)
    until_shown("No trigger matches")
    browser.get(url)
    click("#name-t")
    Path("hold").touch()
    click("#requeue-all")
    until_shown("has been running for")
    double_click("#pause-t")
    until_shown("running, paused")
    confirm("[id^=interrupt-]")
    until_shown("Ended the firing")
    Path("hold").unlink()
    until_refreshed()
    type_in("#resume-t", Keys.ENTER)
    until_shown("Resumed t")
    until_refreshed()
    type_in("#fire-t", Keys.ENTER)
    until_shown("Asked the runners")

    type_in("#key", "3", Keys.ENTER)
    wait.until(lambda _: "key=3" in browser.current_url and is_in_view("[id^=firing-]"))
    click("tbody:last-child [id^=firing-]")
    until_shown("The end of its output")
    assert "<b>cannot</b> take this" in text()
    click("#sign-out")
    until_shown("The value of web.token")


def stale(url):
    browser.get(f"{url}/triggers/t")
    type_in("#key", "47")
    until_refreshed()
    ActionChains(browser).send_keys("11").perform()
    assert element("#key").get_property("value") == "4711", "a refresh disturbed the typing"
    browser.execute_script("scrollTo(0, 300)")
    for signal, words in [("SIGSTOP", "does not answer."), ("SIGCONT", None), ("SIGKILL", "a proxy says 502")]:
        ask_for(signal)
        until_shown(words or "out of date", bool(words))
        assert is_in_view("#stale") == bool(words)
    screenshots("stale", "#stale")
    type_in("#pause-t", Keys.ENTER)
    until_shown("Not done: the answer was 502")


def find(*parts):
    """Returns the answer for a key."""
    browser.execute_script("document.body.id = 'before'")
    for field, part in zip(browser.find_elements(By.NAME, "key"), parts, strict=True):
        field.clear()
        field.send_keys(part)
    type_in("#key", Keys.ENTER)
    until_gone("#before")
    return wait.until(lambda _: element("#answer").text)


def search(url, *triggers):
    for trigger in triggers:
        browser.get(f"{url}/triggers/{trigger}")
        assert [label.text for label in browser.find_elements(By.CSS_SELECTOR, "#search label")][:2] == ["id", "part"]
        assert find("4711", 'PIPE-12"').startswith("sent")
        twin = find("4711.00", "PIPE-12")
        assert twin.startswith("unknown") and "goes back to" in twin and "which is not exactly the same" in twin, twin
        assert "waits, and the trigger is paused" in find("4712", "tea")
    browser.back()
    until_shown("which is not exactly the same")
    wait.until(lambda _: element("#key-part-2").get_property("value") == "PIPE-12", "the key agrees with the answer")
    screenshots("search", "#answer")
    browser.get(url)
    assert find('4711,PIPE-12"').count("It was sent to") == len(triggers)


def focus_after_tab():
    ActionChains(browser).send_keys(Keys.TAB).perform()
    return browser.execute_script("return document.activeElement.id")


def controls(url):
    browser.get(f"{url}/triggers/t")
    until_shown("Parked and failing rows")
    assert is_in_view("#key") and is_in_view("#failing [id^=discard-row-a]"), "a long key or list is in the way"
    type_in("#pause-t", Keys.ENTER)
    until_gone("#pause-t")
    assert focus_after_tab() == "resume-t"
    type_in("#resume-t", Keys.ENTER)
    until_gone("#resume-t")
    type_in("#requeue-row-k001", Keys.ENTER)
    until_gone("#requeue-row-k001")
    until_refreshed()
    assert focus_after_tab() == "requeue-row-k002"

    as_on_a_phone()
    for _ in range(30):
        focus_after_tab()
        is_clear = """return document.activeElement.getBoundingClientRect().bottom
            <= document.querySelector('#feedback').getBoundingClientRect().top"""
        assert browser.execute_script(is_clear), "the message covers what has the focus"
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    Path("hold").touch()
    type_in("#requeue-row-k002", Keys.ENTER)
    until_shown("has been running for")
    confirm("#discard-row-k003")
    type_in("#fire-t", Keys.ENTER)
    until_shown("Asked the runners")
    assert "Discard k003…" in text()
    type_in("[id^=interrupt-]", Keys.ENTER)
    question = wait.until(alert_is_present())
    assert question.text.endswith("Its rows are parked."), question.text
    question.accept()
    until_shown("Its rows are parked, as they may have arrived")
    until_shown("Discarded the change of k003")


def followers(url):
    browser.get(url)
    until_shown("copy is up to date; t is 1 change behind")
    click("#name-u")
    until_shown("Commit to journal")
    assert "paused" in element("#followers").text
    answers = find("4").split("\n")
    assert [line for line in answers if " " not in line] == ["captured", "sent", "waiting"], answers
    screenshots("capture")

    browser.get(f"{url}/triggers/copy")
    confirm("#backfill-copy")
    until_shown("Asked the runners to send about 4 rows")
    until_shown("The copy last agreed with its source")
    ask_for("edit the copy")
    type_in("#verify-copy", Keys.ENTER)
    until_shown("2 differs in item")
    confirm("#repair-copy")
    until_shown("All that differed is mended")
    until_shown("the audit mended 1 row")
    screenshots("copy")

    browser.get(f"{url}/triggers/t")
    click("#resume-t")
    until_shown("Commit to delivery")
    ask_for("open a gap")
    until_shown("Gap: ")
    confirm("#dismiss-t")
    until_shown("Dismissed 1 gap")
    type_in("#replay-since", "1h")
    until_refreshed()
    confirm("#replay-t")
    until_shown("1 change will be sent to t again")


def ledger(url):
    browser.get(f"{url}/triggers/t")
    for step, words in [("freeze", "the runner is up, but its ledger"), ("stop", "the ledger")]:
        ask_for(step)
        until_shown(words)
        assert "Last 24 hours" in text() and "out of date" in text() and "runner does not" not in text(), text()
    ask_for("start")
    until_shown("out of date", False)


options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
for flag in [
    "headless",
    "no-proxy-server",
    "window-size=1280,900",
    *quiet.split(),
    *["no-sandbox"] * (os.geteuid() == 0),
]:
    options.add_argument(f"--{flag}")

with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as browser:
    wait = WebDriverWait(browser, 60, 0.1, [ElementNotInteractableException, StaleElementReferenceException])
    scenes = {scene.__name__: scene for scene in (buttons, stale, search, controls, followers, ledger)}
    scenes[sys.argv[1]](*sys.argv[2:])
