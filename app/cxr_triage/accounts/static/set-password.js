// The link's token is its fragment, which only a script can read.

import { api } from "/static/web/api.js";

const form = document.querySelector("#set-password");
const problem = document.querySelector("#problem");
const { name, password, again } = form.elements;
const token = location.hash.slice(1);

function post(path, fields) {
  return api(path, { method: "POST", body: new URLSearchParams({ token, ...fields }) });
}

function show(error) {
  problem.textContent = error.message;
  if (error.code === "invalid_link") {
    form.hidden = true;
    document.querySelector("#way-out").hidden = false;
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (password.value !== again.value) {
    show({ message: "The two passwords differ. Type them again." });
    password.select();
    return;
  }
  const button = form.querySelector("button");
  button.disabled = true;
  try {
    await post("/set-password", { name: name.value, password: password.value });
    history.replaceState(null, "", location.pathname); // The spent token goes no further.
    location.replace("/");
  } catch (error) {
    show(error);
    button.disabled = false;
    (error.code === "invalid_user_name" ? name : password).select();
  }
});

// A new link pasted over this one changes only the fragment.
addEventListener("hashchange", () => location.hash !== "#content" && location.reload());

try {
  const owner = await post("/set-password/check");
  form.hidden = false;
  if (owner.name === null) {
    document.querySelector("h1").textContent = "Create the first admin";
    name.focus();
  } else {
    name.value = owner.name;
    name.readOnly = true;
    password.focus();
  }
} catch (error) {
  show(error);
}
