// While a comparison runs, reload once it has ended.

const POLL_MS = 2000;

async function watch() {
  try {
    const page = await (await fetch(location.href)).text();
    if (!new DOMParser().parseFromString(page, "text/html").querySelector("#running")) {
      return location.reload();
    }
  } catch {
    // The server is restarting, and the comparison goes on after that.
  }
  setTimeout(watch, POLL_MS);
}

if (document.querySelector("#running")) setTimeout(watch, POLL_MS);
