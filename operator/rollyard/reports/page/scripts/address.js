// All that the user has chosen is in the address's fragment, as in #t3-a0-n1&show=fail, so it survives a reload.

const SLOT_NAME = /^t(\d+)-a(\d+)-n(\d+)(?:-r\d+)?$/;

/** `open` is the rollout that is shown. A key that is absent reads as "". */
function chosen() {
  const pairs = [...new URLSearchParams(location.hash.slice(1))];
  const found = Object.fromEntries(pairs.map(([key, value]) => (SLOT_NAME.test(key) ? ["open", key] : [key, value])));
  return new Proxy(found, { get: (target, key) => (Object.hasOwn(target, key) ? target[key] : "") });
}

/** With `remember`, the browser's Back button undoes it. */
function choose(changes, remember = false) {
  const { open, ...rest } = { ...chosen(), ...changes };
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value !== ""));
  const fragment = [open, query.toString()].filter(Boolean).join("&");
  const address = location.href.split("#")[0] + (fragment && `#${fragment}`);
  history[remember ? "pushState" : "replaceState"](null, "", address);
  draw();
}
