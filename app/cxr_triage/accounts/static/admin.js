// The admin pages are plain forms. This adds confirmation and copying.

// So that reloading, or coming back, does not send the form again.
history.replaceState(null, "", document.querySelector("nav [aria-current]").href);

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.querySelector("#copy")?.addEventListener("click", async ({ target }) => {
  const secret = document.querySelector("#secret");
  getSelection().selectAllChildren(secret);
  try {
    await navigator.clipboard.writeText(secret.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Press Ctrl+C"; // Browsers keep the clipboard from pages without TLS.
  }
});
