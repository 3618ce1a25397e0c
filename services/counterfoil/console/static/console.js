// Sends forms to the API as JSON, and keeps the page up to date without moving what can be clicked.
const POLL_MS = 1000, TOLD_MS = 8000;
const CONTROLS = "main :is(a, button, input, select, summary):not(:disabled, dialog *, .gone *)";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const served = new WeakMap(all("[data-live], [data-list] > *").map((part) => [part, part.outerHTML]));
let pulse = document.body.dataset.pulse, toldTimer, latest = 0;

function tell(text) {
  Object.assign(byId("told"), { textContent: text, hidden: false });
  clearTimeout(toldTimer);
  toldTimer = setTimeout(() => (byId("told").hidden = true), TOLD_MS);
}

// JSON that a person typed goes as typed, so that the ledger, not the browser, reads its numbers.
function bodyOf(form) {
  const fixed = Object.entries(JSON.parse(form.dataset.fixed ?? "{}"));
  const fields = fixed.map(([name, value]) => [name, JSON.stringify(value)]);
  for (const [name, value] of new FormData(form)) {
    const typed = form.querySelector(`[name=${name}][data-json]`);
    if (typed) JSON.parse(value);
    if (value) fields.push([name, typed ? value : JSON.stringify(value)]);
  }
  return `{${fields.map(([name, value]) => `"${name}":${value}`)}}`;
}

async function send(form, body) {
  if (form.ariaBusy) return;
  const alert = form.querySelector(".refusal");
  const refuse = (text) => {
    const inert = text.replace(/(?!\n)\p{C}/gu, (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`);
    alert ? (alert.textContent = inert) : tell(inert);
  };
  form.ariaBusy = "true";
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(form.getAttribute("action"), { method: "POST", headers, body: body ?? bodyOf(form) });
    const answer = await response.json(), { then, told } = form.dataset;
    if (!response.ok) return refuse(`${answer.detail.replace(/\.$/, "")}. ${answer.remedy} (${answer.code})`);
    if (answer.not_undone?.length) return refuse(answer.not_undone.map((step) => `Not undone: ${step.key}: ${step.reason}`).join("\n"));
    if (then === ".") return location.reload();
    if (then) return location.assign(then.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(answer[name])));
    alert?.replaceChildren();
    form.closest("dialog")?.close();
    if (told) tell(told);
    refresh();
  } catch (error) {
    const lost = "No answer came, so this may or may not have been recorded. Look before you try again.";
    refuse(error instanceof SyntaxError && form.querySelector("textarea") ? `This is not JSON: ${error.message}` : lost);
  } finally {
    form.ariaBusy = null;
  }
}

const nameOf = (control) => `${control.closest("[id]").id} ${control.name ?? ""} ${control.ariaLabel ?? control.textContent}`;

function places() {
  return new Map(all(CONTROLS).map((control) => [nameOf(control), control.getBoundingClientRect()]));
}

// Makes one change, and takes it back if it moved a control that is in view.
function gently(change, revert) {
  const before = places(), focused = document.activeElement.matches(CONTROLS) && nameOf(document.activeElement);
  change();
  const moved = [...places()].some(([name, now]) => {
    const was = before.get(name);
    return was?.height && was.bottom > 0 && was.top < innerHeight && Math.hypot(now.x - was.x, now.y - was.y) > 2;
  });
  if (moved) revert();
  if (focused) all(CONTROLS).find((control) => nameOf(control) === focused)?.focus({ preventScroll: true });
  return !moved;
}

function replace(old, fresh) {
  const html = fresh.outerHTML;
  if (!old.matches(".gone") && (old.dataset.digest || served.get(old) === html)) return true;
  if (old.querySelector("dialog[open]")) return !(pulse = "");
  served.set(fresh, html);
  return gently(() => old.replaceWith(fresh), () => fresh.replaceWith(old));
}

// What has left a list keeps its place, and an approver's card never changes under its buttons.
function merge(list, fresh) {
  const kept = new Set([...fresh.children].map((item) => item.id));
  for (const item of list.children) {
    if (kept.has(item.id)) continue;
    item.classList.add("gone");
    for (const button of all("button:not([data-close])", item)) button.disabled = true;
  }
  return [...fresh.children].map((item) => {
    if (byId(item.id)) return replace(byId(item.id), item);
    served.set(item, item.outerHTML);
    const next = [...fresh.children].slice([...fresh.children].indexOf(item) + 1).map((each) => byId(each.id)).find(Boolean);
    return gently(() => list.insertBefore(item, next ?? null), () => item.remove());
  });
}

async function refresh() {
  const turn = ++latest, shown = all(".card[data-digest]:not(.gone)").map((card) => card.dataset.digest);
  const headers = { "console-pulse": pulse, "console-shown": shown.join(" ") };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(15000) }).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (turn !== latest) return;
  const lost = text == null || response.status >= 500;
  byId("offline").hidden = !lost;
  if (lost || response.status === 204) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok || page.body.dataset.me !== document.body.dataset.me) return location.reload();
  pulse = page.body.dataset.pulse;
  const done = all("[data-live], [data-list]", page).flatMap((fresh) =>
    "list" in fresh.dataset ? merge(byId(fresh.id), fresh) : replace(byId(fresh.id), fresh));
  byId("changed").hidden = done.every(Boolean);
}

async function follow() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(follow, POLL_MS);
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  send(event.target);
});
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-open]")) byId(target.dataset.open).showModal();
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (target.matches("#changed button")) location.reload();
});

function enter() {
  const door = document.querySelector("[data-link]"), code = location.hash.slice(1);
  if (!door || !code) return;
  history.replaceState(null, "", location.pathname);
  send(door, JSON.stringify({ code }));
}
addEventListener("hashchange", enter);
enter();
if (document.querySelector("[data-live], [data-list]")) setTimeout(follow, POLL_MS);
