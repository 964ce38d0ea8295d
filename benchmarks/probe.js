// Runs before the page's own scripts. Every wait rejects when its time is up.
window.probe = (() => {
  const PATIENCE_MS = 30_000;

  // A task posted from an animation frame runs once that frame's layout and paint are done.
  const afterFrame = () =>
    new Promise((resolve) => {
      const channel = new MessageChannel();
      channel.port1.onmessage = resolve;
      requestAnimationFrame(() => channel.port2.postMessage(null));
    });

  const inTime = (what, work) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`gave up waiting for ${what}`)), PATIENCE_MS);
      work.then(resolve, reject).finally(() => clearTimeout(timer));
    });

  const appears = (selector) =>
    new Promise((resolve) => {
      const check = () => {
        if (!document.querySelector(selector)) return;
        observer.disconnect();
        resolve();
      };
      const observer = new MutationObserver(check);
      observer.observe(document, { subtree: true, childList: true, attributeFilter: ["data-status", "aria-busy"] });
      check();
    });

  const area = () => document.querySelector('.scroll[aria-label="Steps"]');

  const isOnScreen = (selector) => {
    const view = area().getBoundingClientRect();
    return [...document.querySelectorAll(selector)].some((element) => {
      const box = element.getBoundingClientRect();
      return box.height > 0 && box.bottom > view.top && box.top < view.bottom;
    });
  };

  const frames = async (selector, beforeEach = () => {}) => {
    do {
      beforeEach();
      await afterFrame();
    } while (!isOnScreen(selector));
  };

  const painted = (selector) =>
    inTime(selector, appears(selector).then(() => frames(selector))).then(() => ({
      epochMs: Date.now(),
      sinceNavigationMs: performance.now(),
    }));

  const paintedAtBottom = (selector) =>
    inTime(selector, frames(selector, () => (area().scrollTop = area().scrollHeight)));

  // One screen at a time, moving on as soon as it shows a match. Returns the number of screens.
  const scrollThrough = async (selector) => {
    let screens = 1;
    for (const it = area(); it.scrollTop + it.clientHeight < it.scrollHeight - 1; screens++) {
      const top = it.scrollTop;
      it.scrollTop += it.clientHeight;
      if (it.scrollTop === top) throw new Error("the steps do not scroll");
      await inTime(`${selector} on screen ${screens + 1}`, frames(selector));
    }
    return screens;
  };

  const durations = [];
  const note = (entries) => durations.push(...entries.map((entry) => entry.duration));
  const tasks = new PerformanceObserver((list) => note(list.getEntries()));
  tasks.observe({ type: "longtask" });

  // The tasks over 50 ms since the last call.
  const takeLongTasks = async () => {
    await afterFrame();
    await afterFrame();
    note(tasks.takeRecords());
    return durations.splice(0);
  };

  // Proves that an empty list means no long task, and not a deaf observer.
  const checkObserver = async () => {
    await afterFrame();
    for (const end = performance.now() + 80; performance.now() < end; );
    if (!(await takeLongTasks()).length) throw new Error("this browser does not report long tasks");
  };

  return { painted, paintedAtBottom, scrollThrough, takeLongTasks, checkObserver };
})();
