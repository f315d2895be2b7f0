// @ts-check
// Keeps a page of the dashboard up to date, and says so when it is not. The DM renders every page, and
// this script only copies what has changed. It never turns text into HTML.

/** The pause between an answer and the next request, in milliseconds. */
const PAUSE = 3000;

/** A page is stale at this age, even if its request has not failed yet. */
const STALE_AFTER = 8000;

/** A request is given up after this time, which is longer than a busy DM keeps it waiting. */
const TIMEOUT = 15000;

/** Whether the reader wants refreshes. */
const live = !new URLSearchParams(location.search).has("still");

/** When the page's content arrived, by this browser's clock. */
let received = Date.now();

/** Why the last request failed, or "" if it did not. */
let failure = "";

/** The page's title while it is not stale. */
let title = document.title;

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page lacks #${id}`);
  return element;
}

/**
 * Requests this page again. Unlike fetch, XMLHttpRequest parses the answer itself, so the security
 * policy can forbid every way in which a script could make HTML from a string.
 * @returns {Promise<XMLHttpRequest>} the request once it has ended, whether or not it was answered
 */
function request() {
  return new Promise((resolve) => {
    const xhr = new XMLHttpRequest();
    xhr.open("GET", location.href);
    xhr.responseType = "document";
    xhr.timeout = TIMEOUT;
    xhr.onloadend = () => resolve(xhr);
    xhr.send();
  });
}

/** Requests the page once, and shows the answer if it is a page of the dashboard. */
async function refresh() {
  const xhr = await request();
  const page = xhr.responseXML?.getElementById("page");
  if (!page) {
    failure = xhr.status ? `answers with the error ${xhr.status}` : "does not answer";
    return;
  }
  if (page.dataset.version !== byId("page").dataset.version) {
    location.reload(); // the DM was upgraded, and has another script and style sheet
    return;
  }
  update(byId("page"), page);
  title = page.ownerDocument.title;
  received = Date.now();
  failure = "";
}

/**
 * Makes shown equal to fresh, and keeps every node that it can, with its focus and scroll position. A
 * section with selected text is left as it is, and marked as frozen.
 * @param {Node} shown
 * @param {Node} fresh
 */
function update(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (freezeIfSelected(shown)) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  updateChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function updateChildren(shown, fresh) {
  const old = childrenByKey(shown);
  const wanted = childrenByKey(fresh);
  for (const [key, node] of old) {
    if (!wanted.has(key) && !freezeIfSelected(node)) node.remove();
  }
  const kept = new Set([...wanted.keys()].map((key) => old.get(key)));
  let next = shown.firstChild;
  for (const [key, freshNode] of wanted) {
    while (next && !kept.has(next)) next = next.nextSibling; // a frozen section that the DM has dropped
    const node = old.get(key) ?? freshNode;
    if (node === next) {
      next = next.nextSibling;
    } else {
      insertKeepingFocus(shown, node, next);
    }
    if (node !== freshNode) update(node, freshNode);
  }
}

/**
 * Gives each child a key that finds it again in the next version of the page. An element is known by its
 * id or data-key, or else by its place among those of its type. Text is known by the element before it.
 * @param {Element} parent
 * @returns {Map<string, ChildNode>} in the order of the children
 */
function childrenByKey(parent) {
  const children = new Map();
  /** @type {Map<string, number>} */
  const seen = new Map();
  let key = "";
  for (const node of parent.childNodes) {
    const kind = node instanceof Element ? `${node.tagName} ${node.id} ${node.getAttribute("data-key")}` : `after ${key}`;
    const place = seen.get(kind) ?? 0;
    seen.set(kind, place + 1);
    key = `${place} ${kind}`;
    children.set(key, node);
  }
  return children;
}

/**
 * @param {Element} parent
 * @param {Node} node
 * @param {Node | null} before
 */
function insertKeepingFocus(parent, node, before) {
  const focused = document.activeElement;
  parent.insertBefore(node, before);
  if (focused instanceof HTMLElement && node.contains(focused)) focused.focus({ preventScroll: true });
}

/**
 * @param {Node} node
 * @returns {boolean} whether node is a section with selected text. The next update takes the mark off again.
 */
function freezeIfSelected(node) {
  if (!(node instanceof Element && node.matches("section"))) return false;
  const selection = getSelection();
  if (!selection || selection.isCollapsed || !selection.containsNode(node, true)) return false;
  node.classList.add("frozen");
  return true;
}

/**
 * @param {number} milliseconds
 * @returns {string} as the DM writes a duration: "45s", "3m20s" or "2h5m"
 */
function formatAge(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

/**
 * @param {string} id
 * @param {string} text
 */
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** Shows whether the page is stale. The style sheet then puts the notice in the verdict's place, and drops the green. */
function showAge() {
  const age = Math.abs(Date.now() - received); // the clock may have been set back
  const stale = failure !== "" || age > STALE_AFTER;
  document.body.classList.toggle("stale", stale);
  document.title = stale ? `STALE, was: ${title}` : title;
  if (stale) {
    setText("stale-age", formatAge(age));
    setText("stale-cause", live ? failure || "does not answer" : "is not being asked");
  }
}

setInterval(showAge, 1000);
document.addEventListener("visibilitychange", showAge);
while (live) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
  await refresh().catch((error) => {
    failure = "sent a page that cannot be shown";
    console.error(error);
  });
  showAge();
}

export {};
