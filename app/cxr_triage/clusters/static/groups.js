// Saving each group's name, without loading the page's images again.

import { api } from "/static/web/api.js";
import { fill } from "/static/web/dom.js";

const forms = [...document.querySelectorAll("[data-group]")];
const isUnsaved = ({ elements: { name } }) => name.value.trim() !== name.defaultValue;

for (const form of forms) {
  const input = form.elements.name;
  const status = form.querySelector('[role="status"]');
  const problem = form.closest("section").querySelector('[role="alert"]');
  input.addEventListener("input", () => fill(status, isUnsaved(form) && "Not saved"));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const name = input.value.trim();
    try {
      await api(`/groups/${form.dataset.group}/name`, { json: { name, was: input.defaultValue } });
      input.defaultValue = name;
      fill(status, "Saved");
      fill(problem);
    } catch (error) {
      fill(problem, error.message);
    }
  });
}
addEventListener("beforeunload", (event) => forms.some(isUnsaved) && event.preventDefault());
