const PAUSE_MILLISECONDS = 90;

/** Makes a function that fetches a page after a pause in typing, dropping any earlier request. */
export function latestOnly(show, fail) {
  let timer, controller;
  return (url, pause = PAUSE_MILLISECONDS) => {
    clearTimeout(timer);
    controller?.abort();
    const { signal } = (controller = new AbortController());
    timer = setTimeout(async () => {
      try {
        const html = await (await fetch(url, { signal })).text();
        show(new DOMParser().parseFromString(html, "text/html"), url);
      } catch {
        if (!signal.aborted) fail("Backstory is not answering. Run “backstory ui” again.");
      }
    }, pause);
  };
}
