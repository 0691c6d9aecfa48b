// Gathering files from a drop, and sending them as one batch.

import { ApiError, csrfToken } from "/static/web/api.js";

/** Pairs of a file and its path. The drop's items must be taken before its event returns. */
export async function droppedFiles(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const lists = found.map(([entry, file]) => (entry?.isDirectory ? walk(entry) : [[file, file.name]]));
  return (await Promise.all(lists)).flat();
}

async function walk(entry) {
  if (entry.isFile) return [[await new Promise(entry.file.bind(entry)), entry.fullPath.slice(1)]];
  const reader = entry.createReader();
  const children = [];
  // A folder is listed a hundred entries at a time.
  for (let more; (more = await new Promise(reader.readEntries.bind(reader))).length; ) children.push(...more);
  children.sort((one, other) => one.name.localeCompare(other.name, undefined, { numeric: true }));
  return (await Promise.all(children.map(walk))).flat();
}

/** Gives the batch, or null if `signal` stopped it. Unlike `fetch`, this reports its progress. */
export function send(files, signal, onProgress) {
  const form = new FormData();
  for (const [file, path] of files) form.append("files", file, path);
  const request = new XMLHttpRequest();
  request.open("POST", "/api/v1/batches");
  request.setRequestHeader("X-CSRF-Token", csrfToken);
  request.responseType = "json";
  request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  signal.onabort = () => request.abort();
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      if (request.status === 202 || signal.aborted) return resolve(request.response);
      const cause = request.response?.detail ?? "The upload broke off. Check the network, and that the files can be opened, then try again.";
      reject(new ApiError(request.status, request.response?.code, cause));
    };
    request.send(form);
  });
}
