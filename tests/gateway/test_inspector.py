import asyncio
import json
import os

import pytest
from aiohttp import web
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.agents.test_agents import script
from tests.support import speech
from tests.support.agents import run_agent
from tests.support.fake_engine import stream
from tests.support.markup import hermes
from tests.support.running_proxy import WIREMEND, free_port, need_program, run_command, until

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


class Page:
    def __init__(self, browser):
        self.browser = browser

    async def open(self, url, fragment=""):
        await asyncio.to_thread(self.browser.get, f"{url}/_wiremend/ui{fragment}")

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(n => n.checkVisibility()).map(n => n.innerText)"
        )
        return self.browser.execute_script(script, selector)

    async def shows(self, selector, words):
        await until(lambda: any(words in text for text in self.texts(selector)))

    async def open_latest(self, words):
        await self.shows("#requests li:first-child", words)
        self.browser.execute_script("document.querySelector('#requests a').click()")


@pytest.fixture
def page(browser):
    return Page(browser)


async def test_an_exchange_is_shown_as_text_and_what_is_on_screen_is_exported(serve, engine, page, tmp_path):
    proxy = await serve("--inspect", upstream=engine.url, api_keys=["key"])
    await page.open(proxy.url.replace("//", "//me:key@"))
    await page.shows("#welcome", f"curl {proxy.url}/v1/chat/completions")
    engine.says(f"<think>Hm.</think>Look at this.\n{HOSTILE}\n{hermes('f', x=HOSTILE)}<|im_end|>")
    messages = [{"role": "system", "content": "Rule. " * 4000}, {"role": "user", "content": HOSTILE}]
    async with proxy.post(
        model=f"qwen3{HOSTILE}", tools={"f": {}}, messages=messages, headers={"x-api-key": "key"}
    ) as response:
        got = await response.text()
    await page.open_latest("Look at this.")
    await page.shows("#detail-answers", "The client got")
    marks = [(mark.get_attribute("data-repair"), mark.text[-12:]) for mark in page.all("mark")]
    assert marks == [
        ("reasoning", "<think>"),
        ("reasoning", "</think>"),
        ("tool_markup", "</tool_call>"),
        ("markers", "<|im_end|>"),
    ]
    assert page.texts("#detail-requests pre")[0] == HOSTILE
    assert page.texts("#detail-requests button") == ["Show 23,000 more characters"]
    assert page.browser.title == "wiremend inspector"
    assert page.all("img") == []
    assert page.browser.get_log("browser") == []
    assert len(page.all("#requests a[aria-current]")) == 1

    await proxy.stop()
    await page.shows("#stale", "does not answer")
    page.all("#export")[0].click()
    (exported,) = await until(lambda: list(tmp_path.glob("wiremend-capture-*.json")))
    assert (await run_command(*WIREMEND, "replay", exported, "--mended"))[1] == got


async def test_a_running_request_can_be_opened_and_takes_no_focus_away(serve, engine, page):
    proxy = await serve("--inspect", upstream=engine.url)
    go_on = asyncio.Event()
    await proxy.ask(prompt="earlier")
    *begun, closing = speech.events("chat", ["So far.", " And more."])

    async def slowly(request, _):
        response = await stream(request, *begun[:2])
        await go_on.wait()
        await response.write(begun[2] + closing)
        return response

    engine.generate = slowly
    asking = asyncio.create_task(proxy.ask())
    await page.open(proxy.url)
    await page.open_latest("running")
    await page.shows("#detail-answers", "So far.")
    earlier = page.all("#requests a")[1]
    page.browser.execute_script("arguments[0].focus()", earlier)
    go_on.set()
    await page.shows("#detail-answers", "So far. And more.")
    assert page.browser.switch_to.active_element == earlier
    assert (await asking).finish == "stop"


async def test_search_filters_errors_and_engine_states_on_a_phone(serve, engine, page):
    proxy = await serve("--inspect", upstream=engine.url, models=[{"match": "*", "retries": 0}])
    engine.says("Plain.", "Mended.<|im_end|>")
    for prompt in ("apples", "pears"):
        await proxy.ask(prompt=prompt)
    await proxy.session.post(f"{proxy.url}/v1/messages", data=rb'{"messages": [{"content": "\ud83d"}]}')
    page.browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    )
    await page.open(proxy.url)
    await page.shows("#engines", "answering")
    for box, words in (("#only-repaired", "pears"), ("#only-failed", "lone surrogate")):
        page.all(box)[0].click()
        assert [words in text for text in page.texts("#requests li")] == [True]
        page.all(box)[0].click()
    page.all("#search")[0].send_keys("APPLE")
    assert ["apples" in text for text in page.texts("#requests li")] == [True]
    page.all("#search")[0].send_keys("\b" * 5)
    await page.open_latest("400 failed")
    await page.shows("#detail-error", "The request is at fault (lone_surrogate)")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") == 390
    await engine.stop()
    await page.shows("#engines", "does not answer")
    await page.open(proxy.url, "#0123abcd-1")
    await page.shows("#detail", "before a restart")


async def test_a_real_agents_translated_request_and_each_attempt_are_shown(engine, page, tmp_path):
    script(engine, hermes("shell", command="sleep 6"), hermes("Bash", command="sleep 6"), "Done.")
    address = f"127.0.0.1:{free_port()}"
    running = asyncio.create_task(
        run_agent("claude", tmp_path, "List it.", ["--upstream", engine.url, "--inspect", "--listen", address])
    )
    await until(lambda: running.done() or len(engine.chats) >= 2)
    assert not running.done(), running.result()
    await page.open(f"http://{address}")
    await page.open_latest("second_try")
    await page.shows("#detail-answers", "attempt 2: a second try")
    await page.shows("#detail-requests", "As forwarded to /v1/chat/completions")
    assert (await running)[0] == 0


async def test_without_inspect_no_text_is_kept(proxy, engine):
    async def quote(request, _):
        return web.json_response({"error": {"message": "I can't take private"}}, status=400)

    await proxy.ask(prompt="private")
    engine.generate = quote
    await proxy.ask(prompt="private")
    await until(lambda: "status=400" in proxy.log)
    _, state = await proxy.get("/_wiremend/ui/state")
    assert "private" not in state
    assert "Hello" not in state
    for request in json.loads(state)["requests"]:
        assert (await proxy.get(f"/_wiremend/ui/captures/{request['id']}"))[0] == 404


async def test_it_says_only_what_is_true_of_tries_that_failed_and_of_a_refusal(serve, engine, page):
    proxy = await serve("--inspect", upstream=engine.url)
    await page.open(proxy.url)
    engine.says("")
    await proxy.ask("messages")
    await page.open_latest("end_turn, and no second try helped")
    await page.shows("#detail-repairs", "no try helped")
    assert page.texts("#requests b.good") == []
    assert "second_tries=failed" in proxy.log

    async def refuse(request, _):
        return web.json_response({"error": {"message": "Wrong key"}}, status=401)

    engine.generate = refuse
    await proxy.ask()
    await page.open_latest("request 2")
    await page.shows("#detail-error", "The engine refused the key")


async def test_it_says_what_was_read_again_and_why_by_the_engines_own_counts(serve, engine, page):
    def reads(count, cached):
        timings = {"prompt_n": count, "cache_n": cached, "predicted_per_second": 16.0}
        events = [speech.chat_chunk({"content": "Hi."}), speech.chat_chunk({}, "length", timings=timings), speech.DONE]
        engine.generate = lambda request, _: stream(request, *events)

    proxy = await serve("--inspect", upstream=engine.url)
    turns = [{"role": role, "content": "Hello"} for role in ("user", "assistant", "user")]
    reads(1000, 0)
    await proxy.ask(messages=[{"role": "system", "content": "It is Monday."}, turns[0]])
    reads(1090, 10)
    await proxy.ask(messages=[{"role": "system", "content": "It is Friday."}, *turns])
    await page.open(proxy.url)
    await page.open_latest("990 tokens of request 1 were read again: the system text changed.")
    await page.shows("#detail-cache", "It is Monday.")
    await page.shows("#detail-summary", "1090 read, 10 cached · written at 16 tokens/s")
    assert page.texts("#requests b.cut") == ["length", "length"]
    assert "Conversation 1 (2 requests)" in page.texts("#conversation")[0]
    assert "day" not in proxy.log
