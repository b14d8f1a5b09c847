"""browser.py URL TOKEN: signs in to the dashboard in headless Chromium, and uses every button.

It expects the trigger `t`, with a long interval, the parked rows 2 and 3, and a script that now
succeeds. It leaves screenshots in the working folder.
"""

import os
import shutil
import sys

from selenium import webdriver
from selenium.common.exceptions import ElementNotInteractableException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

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

    def text():
        return browser.execute_script("return document.body.innerText")

    def until_shown(words, shown=True):
        wait.until(lambda _: (words in text()) == shown, f"{words!r} shown: {shown}")

    def click(selector):
        wait.until(lambda _: browser.find_element(By.CSS_SELECTOR, selector).click() or True)

    def type_in(selector, *keys):
        wait.until(lambda _: browser.find_element(By.CSS_SELECTOR, selector).send_keys(*keys) or True)

    def screenshots(name):
        for scheme in ("dark", "light"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            browser.save_screenshot(f"{name}-{scheme}.png")

    browser.get(sys.argv[1])
    type_in("#token", "wrong", Keys.ENTER)
    until_shown("That is not the token")
    type_in("#token", sys.argv[2])
    click("#sign-in")
    until_shown("idle")
    screenshots("overview")

    type_in("#switch-t", Keys.ENTER)
    until_shown("paused")
    assert browser.execute_script("return document.activeElement.id") == "switch-t", "the focus was lost"
    click("#switch-t")
    until_shown("paused", False)
    type_in("#q", "nonesuch")
    click("#find")
    until_shown("No trigger matches")

    browser.get(sys.argv[1])
    click("#name-t")
    until_shown("<b>cannot</b> take this")
    screenshots("trigger")
    click("#requeue-0")
    wait.until(lambda _: not browser.find_elements(By.ID, "requeue-1"))
    click("#requeue-all")
    until_shown("Parked and failing rows", False)
    click("#fire-t")
    type_in("#key", "3", Keys.ENTER)
    wait.until(lambda _: "key=3" in browser.current_url)
    click("[id^=error-]")
    until_shown("The end of its output")
    assert "<b>cannot</b> take this" in text()
