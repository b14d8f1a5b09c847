// Keeps the page current, says so when it is not, and sends its buttons without leaving it.
// The page works without this.

const PERIOD = 2000;
/** An answer that takes longer counts as none. */
const PATIENCE = 4000;
/** A click this soon after another button has moved under the pointer was meant for the one before. */
const SETTLING = 700;

const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const feedback = /** @type {HTMLElement} */ (document.getElementById("feedback"));
let shownAt = new Date();
let latest = 0;
let isActing = false;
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
 * Replaces all but the search form, so that typing goes on undisturbed.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function replace(shown, fresh) {
  let [own, twin] = [shown, fresh].map((each) => each.querySelector("#search"));
  if (!own || !twin) {
    shown.replaceWith(fresh);
    return;
  }
  while (own !== shown && own.parentElement && twin.parentElement) {
    /** @type {[Element, Element]} */
    const parents = [own.parentElement, twin.parentElement];
    const siblings = [...parents[1].childNodes];
    for (const node of [...parents[0].childNodes]) if (node !== own) node.remove();
    own.before(...siblings.slice(0, siblings.indexOf(twin)));
    own.after(...siblings.slice(siblings.indexOf(twin) + 1));
    [own, twin] = parents;
  }
}

/**
 * Shows `fresh`, and keeps the focus and the scrolling where they were.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function show(shown, fresh) {
  const focused = document.activeElement?.id;
  const scrolled = [...shown.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  const top = scrollY;
  replace(shown, fresh);
  for (const [place, each] of document.querySelectorAll(".scroll").entries()) each.scrollLeft = scrolled[place] ?? 0;
  scrollTo(scrollX, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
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

/** @returns {Promise<void>} */
async function refresh() {
  const own = ++latest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const [fresh, shown] = [page, document].map((each) => each.getElementById("rowcall"));
    const selection = getSelection();
    if (own !== latest) return;
    if (!fresh || !shown) {
      setStale(`the runner does not answer, and a proxy says ${response.status}`);
    } else if (response.status === 401) {
      location.reload();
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
  }
}

/**
 * Shows a message until it is closed or another comes.
 * @param {string} text
 * @param {boolean} isBad
 * @returns {void}
 */
function tell(text, isBad) {
  if (feedback.firstElementChild) feedback.firstElementChild.textContent = text;
  feedback.className = isBad ? "bad" : "";
  feedback.hidden = false;
}

/**
 * @param {HTMLButtonElement} button
 * @param {string} url
 * @returns {Promise<void>}
 */
async function act(button, url) {
  const body = new URLSearchParams(button.name ? { [button.name]: button.value } : {});
  tell(`${button.getAttribute("aria-label") ?? button.textContent}…`, false);
  try {
    const request = { method: "POST", body, headers: { accept: "text/plain" }, signal: AbortSignal.timeout(70_000) };
    const response = await fetch(url, request);
    const isOwn = response.headers.get("content-type")?.startsWith("text/plain");
    const answer = isOwn ? await response.text() : `the answer was ${response.status} ${response.statusText}`;
    tell(response.ok ? answer : `Not done: ${answer}`, !response.ok);
  } catch {
    tell("The runner did not answer, so it is not known whether that was done.", true);
  }
  await refresh();
  if (document.activeElement === document.body) feedback.focus({ preventScroll: true });
}

document.addEventListener("submit", async (event) => {
  const [form, button] = [event.target, event.submitter];
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || form.matches(".sign-in, .plain")) return;
  event.preventDefault();
  if (isActing || !(button instanceof HTMLButtonElement)) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  isActing = true;
  await act(button, button.getAttribute("formaction") ?? form.action);
  isActing = false;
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

document.getElementById("dismiss")?.addEventListener("click", () => {
  feedback.hidden = true;
});

/** @returns {Promise<void>} */
async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, PERIOD);
}

if (!document.querySelector(".sign-in")) {
  setTimeout(keepRefreshing, PERIOD);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
