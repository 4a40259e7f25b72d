// The dialog in which the operator says what a key is allowed.

import { call } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../parts/dialog.js";
import { field, showErrors } from "../parts/forms.js";
import { announce } from "../parts/notices.js";
import { refresh } from "../polling.js";

const GB = 1e9;
const PLAIN = new Intl.NumberFormat("en", { maximumFractionDigits: 9, useGrouping: false });
const HINTS = {
  hosts: "One on each line, such as wiki.corp.example, *.corp.example or 10.1.0.0/16.",
  recipients: "One on each line, such as *@example.com, +1555* or https://example.com/hooks/.",
  quota: "Leave it empty for the service's default. At the quota, the key's jobs pause.",
};

export function editAllowance(key) {
  const controls = {
    hosts: listControl("hosts", key.hosts),
    recipients: listControl("recipients", key.recipients),
    quota_bytes: h("input", { id: "quota", inputmode: "decimal", autocomplete: "off" }),
  };
  const { hosts, recipients, quota_bytes: quota } = controls;
  quota.value = key.quota_bytes === null ? "" : PLAIN.format(key.quota_bytes / GB);

  const refuse = (errors) => {
    for (const [name, control] of Object.entries(controls)) {
      const own = errors.filter((error) => error.field.startsWith(name));
      showErrors(
        control,
        own.map((error) => error.detail),
      );
    }
    quota.form.querySelector("[aria-invalid=true]")?.focus();
    return false;
  };
  const action = async () => {
    const size = quota.value.trim();
    if (!/^(\d+|\d*\.\d+)?$/.test(size)) {
      return refuse([{ field: "quota_bytes", detail: "Write a number, such as 50 or 0.5." }]);
    }
    if (/^[1-9]\d{0,2}\.\d\d0$/.test(size)) {
      const detail = `This can be read in two ways. Write ${Number(size)} or ${size.replace(".", "")}.`;
      return refuse([{ field: "quota_bytes", detail }]);
    }
    const json = {
      hosts: entriesOf(hosts),
      recipients: entriesOf(recipients),
      quota_bytes: size ? Math.round(size * GB) : null,
    };
    try {
      await call("PATCH", `/keys/${key.id}`, { json });
    } catch (problem) {
      if (!problem.errors?.length) throw problem;
      return refuse(problem.errors);
    }
    announce("The key is changed.");
    refresh();
  };
  const content = [
    field("Private hosts", hosts, HINTS.hosts),
    field("Recipients of notifications", recipients, HINTS.recipients),
    field("Storage quota in GB", quota, HINTS.quota),
  ];
  ask({ title: `What ${key.name} is allowed`, content, verb: "Save", action });
}

function listControl(id, entries) {
  const control = h("textarea.mono", { id, rows: 3, spellcheck: "false", autocapitalize: "off" });
  control.value = entries.join("\n");
  return control;
}

function entriesOf(control) {
  return control.value
    .split(/\n|,\s/)
    .map((entry) => entry.trim())
    .filter(Boolean);
}
