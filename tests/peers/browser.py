"""Drives the dashboard in headless Chromium, and leaves screenshots in the working folder.

browser.py buttons URL TOKEN
    Signs in, and uses every button. It expects the trigger `t`, with a long interval, the parked rows
    2 to 7, and a script that now succeeds unless there is a file `hold`.
browser.py stale URL
    Watches the page while the runner freezes, thaws and dies. It asks for each in the file `signal`.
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


def until_refreshed():
    browser.execute_script("document.querySelector('.tiles').id = 'old'")
    until_gone("#old")


def is_in_view(selector):
    script = """const box = document.querySelector(arguments[0]).getBoundingClientRect();
        return box.width > 0 && box.left >= 0 && box.top >= 0 && box.right <= innerWidth && box.bottom <= innerHeight"""
    return browser.execute_script(script, selector)


def screenshots(name, *in_narrow_view):
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        browser.save_screenshot(f"{name}-{scheme}.png")
    phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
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
    screenshots("trigger", ".state", "#pause-t", "#discard-row-2")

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
    assert browser.execute_script("return scrollY") > 0
    for signal, words in [("SIGSTOP", "does not answer."), ("SIGCONT", None), ("SIGKILL", "a proxy says 502")]:
        Path("signal").write_text(signal)
        until_shown(words or "out of date", bool(words))
        assert is_in_view("#stale") == bool(words)
    screenshots("stale", "#stale")
    type_in("#pause-t", Keys.ENTER)
    until_shown("Not done: the answer was 502")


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
    {"buttons": buttons, "stale": stale}[sys.argv[1]](*sys.argv[2:])
