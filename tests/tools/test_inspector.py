import asyncio
import json
import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.markup import hermes
from tests.support.running_proxy import WIREMEND, need_program, run_command, until

HOSTILE = "<img src=x onerror=document.title='owned'></script>"


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = need_program("chromium")
    quiet = (
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    )
    for flag in ("headless", "disable-gpu", "window-size=1280,1000", *quiet, *["no-sandbox"] * (os.getuid() == 0)):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(need_program("chromedriver"))) as driver:
        yield driver


async def test_the_page_shows_an_exchange_as_text_and_exports_it_for_replay(serve, engine, browser, tmp_path):
    proxy = await serve("--inspect", upstream=engine.url, api_keys=["key"])
    engine.says(f"{HOSTILE}{hermes('f', x=HOSTILE)}<|im_end|>")
    async with proxy.post(
        model=f"qwen3{HOSTILE}", tools={"f": {}}, prompt=HOSTILE, headers={"x-api-key": "key"}
    ) as response:
        got = await response.text()
    await asyncio.to_thread(browser.get, proxy.url.replace("//", "//me:key@") + "/_wiremend/ui")
    (await until(lambda: browser.find_elements(By.TAG_NAME, "button")))[0].click()
    await until(lambda: "Turned tool markup" in browser.find_element(By.ID, "rows").text)
    assert HOSTILE in browser.find_element(By.ID, "requests").text
    assert "tool_markup" in browser.find_element(By.ID, "counts").text
    assert "answering" in browser.find_element(By.ID, "engines").text
    assert (browser.title, browser.find_elements(By.TAG_NAME, "img")) == ("wiremend inspector", [])
    assert browser.get_log("browser") == []
    browser.find_element(By.ID, "export").click()
    (exported,) = await until(lambda: list(tmp_path.glob("wiremend-capture-*.json")))
    assert (await run_command(*WIREMEND, "replay", exported, "--mended"))[1] == got


async def test_without_inspect_no_text_is_kept(proxy):
    await proxy.ask(prompt="private")
    await until(lambda: "status=200" in proxy.log)
    _, state = await proxy.get("/_wiremend/ui/state")
    (request,) = json.loads(state)["recent"]
    assert ("private" in state, "Hello" in state, request["captured"]) == (False, False, False)
    assert (await proxy.get(f"/_wiremend/ui/captures/{request['id']}"))[0] == 404
