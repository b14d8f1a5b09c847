// Keeps the page current, says so when it is not, and sends its buttons without leaving it.
// The page works without this.

const PERIOD = 2000;
/** After this long with no answer, the page says that it is old. */
const PATIENCE = 4000;
/** After a search, the page rests for so many times as long as that took. */
const REST_FACTOR = 5;
/** A click this soon after another button has moved under the pointer was meant for the one before. */
const SETTLING = 700;

const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const feedback = /** @type {HTMLElement} */ (document.getElementById("feedback"));
let shownAt = new Date();
let latest = 0;
/** The requests that wait for their answers, each with its line among the messages. */
const pending = /** @type {Map<string, HTMLElement>} */ (new Map());
let settledAt = 0;
let pointer = { x: -1, y: -1 };

/** @returns {string | undefined} */
function buttonUnderPointer() {
  return document.elementFromPoint(pointer.x, pointer.y)?.closest("button")?.id;
}

/**
 * Makes a change to the page, and holds clicks back if that puts another button under the pointer.
 * @param {() => void} change
 * @returns {void}
 */
function shifting(change) {
  const before = buttonUnderPointer();
  change();
  if (buttonUnderPointer() !== before) settledAt = performance.now() + SETTLING;
}

/**
 * Gives `shown` the contents of `fresh`. A form that is typed into stays, so that typing goes on undisturbed.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function replace(shown, fresh) {
  /** @param {Element} element */
  const formIn = (element) => (element.matches(".typed") ? element : element.querySelector(".typed"))?.id;
  const kept = new Map([...shown.children].filter(formIn).map((child) => [formIn(child), child]));
  const wanted = [...fresh.childNodes].map((node) => {
    const own = node instanceof Element && kept.get(formIn(node));
    if (own && !own.matches(".typed")) replace(own, node);
    return own || node;
  });
  for (const node of [...shown.childNodes]) if (!wanted.includes(node)) node.remove();
  for (const [place, node] of wanted.entries()) {
    if (shown.childNodes[place] !== node) shown.insertBefore(node, shown.childNodes[place] ?? null);
  }
}

/**
 * Says how to find an element again: by its own ID or that of an ancestor, and the places of the children below that.
 * @param {Element | null} element
 * @returns {{id: string, places: number[]}[]} The nearest first.
 */
function waysTo(element) {
  const ways = [];
  const places = [];
  for (let own = element; own?.parentElement && own.closest("main"); own = own.parentElement) {
    if (own.id) ways.push({ id: own.id, places: [...places] });
    places.unshift([...own.parentElement.children].indexOf(own));
  }
  return ways;
}

/**
 * If what had the focus is gone, the focus goes to what holds its place, and never to another button. Tab goes on from there.
 * @param {{id: string, places: number[]}[]} ways
 * @returns {void}
 */
function refocus(ways) {
  const way = ways.find(({ id }) => document.getElementById(id));
  let found = way && document.getElementById(way.id);
  if (!way || !found) return;
  const isOwnGone = way !== ways[0];
  for (const place of way.places) {
    /** @type {Element | null} */
    const child = found.children[place] ?? found.lastElementChild;
    if (!(child instanceof HTMLElement) || child.matches(isOwnGone ? "a, button" : "button")) break;
    found = child;
  }
  if (found.tabIndex < 0) found.tabIndex = -1;
  found.focus({ preventScroll: true });
}

/**
 * Shows `fresh`, and keeps the focus and the scrolling where they were.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function show(shown, fresh) {
  const focused = document.activeElement;
  const ways = waysTo(focused);
  const scrollers = () => [...shown.querySelectorAll(".scroll, pre")];
  const scrolled = scrollers().map((each) => ({ left: each.scrollLeft, top: each.scrollTop }));
  const top = scrollY;
  replace(shown, fresh);
  for (const [place, each] of scrollers().entries()) each.scrollTo(scrolled[place] ?? {});
  scrollTo(scrollX, top);
  if (!focused?.isConnected) refocus(ways);
}

/**
 * @param {string} why Empty if the page is current.
 * @returns {void}
 */
function setStale(why) {
  if (!why) shownAt = new Date();
  const text = why && `This page is out of date: ${why}. It is from ${shownAt.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
}

/**
 * A runner that is up answers `/healthz` at once, whatever its ledger does.
 * @returns {Promise<string>}
 */
async function whoIsSlow() {
  const health = await fetch("/healthz", { signal: AbortSignal.timeout(PATIENCE / 2) }).catch(() => undefined);
  return health?.ok ? "the runner is up, but its ledger or a database is slow to answer" : "the runner does not answer";
}

/** @returns {Promise<void>} */
async function refresh() {
  const own = ++latest;
  let isWaiting = true;
  const watching = setInterval(async () => {
    const why = await whoIsSlow();
    if (isWaiting && own === latest) setStale(why);
  }, PATIENCE);
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(70_000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const [fresh, shown] = [page, document].map((each) => each.getElementById("rowcall"));
    const problem = document.getElementById("problem") ? null : page.getElementById("problem");
    const selection = getSelection();
    if (own !== latest) return;
    if (!fresh || !shown) {
      setStale(`the runner does not answer, and a proxy says ${response.status}`);
    } else if (response.status === 401) {
      location.reload();
    } else if (problem) {
      setStale(problem.textContent?.replace(/\.$/, "") ?? "");
    } else if (selection?.isCollapsed === false && shown.contains(selection.anchorNode)) {
      if (Date.now() - shownAt.getTime() > 5 * PERIOD) setStale("it is not refreshed while text is selected");
    } else {
      shifting(() => {
        show(shown, fresh);
        setStale("");
      });
      document.title = page.title;
    }
  } catch {
    if (own === latest) setStale("the runner does not answer");
  } finally {
    isWaiting = false;
    clearInterval(watching);
  }
}

/**
 * Shows a message until it is closed or another button is pressed.
 * @param {HTMLElement} line
 * @param {string} text
 * @param {boolean} isBad
 * @returns {void}
 */
function tell(line, text, isBad) {
  line.textContent = text;
  line.className = isBad ? "bad" : "";
  feedback.firstElementChild?.append(line);
  feedback.hidden = false;
  document.documentElement.style.setProperty("--bar", `${feedback.offsetHeight}px`);
  const focused = document.activeElement;
  const isCovered = focused && focused.getBoundingClientRect().bottom > feedback.getBoundingClientRect().top;
  if (isCovered && focused.closest("main") && focused.matches("a, button, input")) focused.scrollIntoView({ block: "nearest" });
}

/**
 * Any number of requests may wait at once, but not the same one twice.
 * @param {HTMLButtonElement} button
 * @param {string} url
 * @param {URLSearchParams} body
 * @returns {Promise<void>}
 */
async function act(button, url, body) {
  const request = `${url}?${body}`;
  const label = button.getAttribute("aria-label") ?? button.textContent;
  const earlier = pending.get(request);
  if (earlier) return tell(earlier, `${label}: still waiting for the answer…`, false);
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  feedback.firstElementChild?.replaceChildren(...pending.values());
  const line = document.createElement("li");
  pending.set(request, line);
  tell(line, `${label}…`, false);
  try {
    const options = { method: "POST", body, headers: { accept: "text/plain" }, signal: AbortSignal.timeout(70_000) };
    const response = await fetch(url, options);
    const isOwn = response.headers.get("content-type")?.startsWith("text/plain");
    const answer = isOwn ? await response.text() : `the answer was ${response.status} ${response.statusText}`;
    tell(line, response.ok ? answer : `Not done: ${answer}`, !response.ok);
  } catch {
    tell(line, "The runner did not answer, so it is not known whether that was done.", true);
  }
  await refresh();
  pending.delete(request);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const button = event.submitter;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || form.matches(".sign-in, .plain")) return;
  event.preventDefault();
  if (!(button instanceof HTMLButtonElement)) return;
  const fields = [...new FormData(form, button)].map(([name, value]) => [name, String(value)]);
  act(button, button.getAttribute("formaction") ?? form.action, new URLSearchParams(fields));
});

// Back may bring a page as it was left, with the next search already typed in.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.forms) form.reset();
});

document.addEventListener("click", (event) => {
  const isByPointer = event.detail > 0;
  const isUnmeant = event.detail > 1 || (isByPointer && performance.now() < settledAt);
  if (isUnmeant && event.target instanceof Element && event.target.closest("main button")) event.preventDefault();
});

for (const kind of /** @type {const} */ (["pointermove", "pointerdown"])) {
  document.addEventListener(kind, (event) => {
    // A pointer that travels is aimed anew.
    if (Math.hypot(event.clientX - pointer.x, event.clientY - pointer.y) > 20) settledAt = 0;
    pointer = { x: event.clientX, y: event.clientY };
  });
}

document.getElementById("close")?.addEventListener("click", () => {
  feedback.hidden = true;
  document.documentElement.style.removeProperty("--bar");
});

/** @returns {Promise<void>} */
async function keepRefreshing() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  const isSearch = new URLSearchParams(location.search).has("key") && stale.hidden;
  const rest = isSearch ? Math.min(REST_FACTOR * (performance.now() - began), 5 * PERIOD) : 0;
  setTimeout(keepRefreshing, Math.max(PERIOD, rest));
}

if (!document.querySelector(".sign-in")) {
  setTimeout(keepRefreshing, PERIOD);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
