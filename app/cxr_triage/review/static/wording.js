// A case's facts in words, the same on the worklist and in the viewer.

import { element } from "/static/web/dom.js";

export const words = JSON.parse(document.querySelector('meta[name="words"]').content);

// The month is a word, so no reader can take it for the day.
const DAY = { day: "numeric", month: "short", year: "numeric" };
const dayFormat = new Intl.DateTimeFormat(undefined, { ...DAY, timeZone: "UTC" });
const timeFormat = new Intl.DateTimeFormat(undefined, { ...DAY, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const join = (...parts) => parts.filter(Boolean).join(" · ");
export const spellDay = (day) => dayFormat.format(new Date(day.slice(0, 10)));
// A study with a date and no time is stored at midnight.
export const spellTime = (time) => (time.endsWith("T00:00:00") ? spellDay(time) : timeFormat.format(new Date(time)));
// An old film can arrive today, so its arrival must not pass for the day that it was taken.
export const spellTaken = ({ studied_at, received_at }, spell = spellTime) => (studied_at ? spell(studied_at) : `Arrived ${spell(received_at)}`);
export const nameOf = (shown) => shown.patient_name ?? shown.patient_id ?? shown.file_name ?? "No name";
export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);
export const labelBadge = (label) => badge(words.labels[label], label);

export function spellAge(years) {
  if (years == null) return null;
  return years < 2 ? `${Math.floor(years * 12)} mo` : `${Math.floor(years)} y`;
}

export function spellWait(milliseconds) {
  const minutes = Math.max(0, Math.floor(milliseconds / 60_000));
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  return hours ? `${hours} h ${minutes % 60} min` : `${minutes} min`;
}

export function spellResult({ decision, leaning }) {
  if (!leaning) return "Not judged";
  return `${decision === "predict" ? "Predicted" : "Leans to"}: ${words.labels[leaning]}`;
}

/** Why a case waits, and how urgently. */
export function waitingBadges({ waiting }) {
  if (!waiting) return [];
  const { priority, cause } = waiting;
  return [
    priority === "high" && badge("High", "danger"),
    ["second_opinion", "after_final", "second_read"].includes(cause) && badge(words.causes[cause], "info"),
    !["second_opinion", "second_read"].includes(cause) && !priority && badge(words.causes.blind_sample, "info"),
    cause !== "second_opinion" && priority === "medium" && badge("Medium"),
    cause !== "second_opinion" && priority === "routine" && badge("Routine"),
  ];
}
