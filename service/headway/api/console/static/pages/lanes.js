// Both lanes of a tenant: who is waiting, for how long, and why.

import { h } from "../dom.js";
import { GAP_MS, LANES, OUTCOMES, outlook, readLanes } from "../flow.js";
import { capitalised, count, counted, rate, span } from "../format.js";
import { badge, card, figures, heading, table } from "../parts/blocks.js";
import { bar, chart } from "../parts/chart.js";
import { laggardsNote } from "../parts/prompts.js";
import { notice } from "../parts/states.js";

const SHOWN_MS_MIN = 30_000;
const SENDERS = 5;
// These cost the server more than the lanes do.
const DETAILS_MS = 3000;

const details = new WeakMap();

/** The senders, partitions and destinations. One that cannot be read does not hide the lanes. */
async function readDetails(view) {
  if (!(Date.now() - details.get(view)?.time < DETAILS_MS)) {
    const asked = [["senders", { limit: SENDERS }], ["status"], ["outbox"]];
    const answers = await Promise.allSettled(asked.map((call) => view.api.get(...call)));
    const [senders, status, outbox] = answers.map(({ value }) => value);
    details.set(view, { senders, status, outbox, time: Date.now() });
  }
  return details.get(view);
}

function laneSwitch(view, lane, paused) {
  const change = (verb, news) => async () =>
    `${news} the ${lane} lane.${laggardsNote(await view.api.post(["lanes", lane, verb]))}`;
  const question = `Stop processing the ${lane} lane? Its messages are still accepted, and wait.`;
  return paused
    ? view.button("Resume", change("resume", "Resumed"))
    : view.button("Pause", change("pause", "Paused"), question);
}

function charts(history) {
  const end = history.at(-1).time;
  const frame = {
    start: Math.min(history[0].time, end - SHOWN_MS_MIN),
    end,
    counts: true,
    gapMs: GAP_MS,
  };
  const line = (name, field) => ({
    name,
    points: history
      .filter((sample) => field in sample)
      .map((sample) => [sample.time, sample[field]]),
  });
  const flows = [line("Processed", "finishing"), { ...line("Arriving", "arriving"), dashed: true }];
  return [
    chart({ label: "Messages waiting", series: [line("Waiting", "depth")], ...frame }),
    chart({ label: "Messages a second", series: flows, ...frame }),
  ];
}

function topSenders(view, senders) {
  if (!senders) return h("p.muted", "The top senders could not be read.");
  if (!senders.items.length)
    return h("p.muted", "No device has sent to this lane in the last minute.");
  const isBacklog = senders.of === "backlog";
  const amount = ({ messages }) =>
    isBacklog ? `≈ ${count(messages)}` : rate((messages * 1000) / Math.max(senders.span_ms, 1000));
  return table(senders.items, ({ device }) => device, [
    [
      isBacklog ? "Top senders of the backlog" : "Top senders lately",
      ({ device }) => view.deviceLink(device),
    ],
    ["Share", ({ share }) => bar(share), "wide"],
    [isBacklog ? "Waiting" : "Rate", amount, "number"],
  ]);
}

function laneCard(view, lane, history, senders) {
  const now = history.at(-1);
  const { state, tone, left } = outlook(now);
  const leading = figures(
    [
      ["Waiting", count(now.depth)],
      ["Oldest", now.depth ? span(now.oldest_age_ms) : "–"],
      ["Processed", now.finishing === undefined ? "…" : rate(now.finishing)],
      ["Time to drain", left],
    ],
    "leading",
  );
  const totals = [...OUTCOMES, "delayed", "unhandled", "lost"]
    .filter((name) => now[name] || name === "done" || name === "dead")
    .map((name) => {
      const isLink = name === "dead" && now.dead > 0;
      const text = count(now[name]);
      return [capitalised(name), isLink ? view.link(text, "dead-letters", { lane }) : text];
    });
  const title = [
    `${capitalised(lane)} lane`,
    badge(state, tone),
    laneSwitch(view, lane, now.paused),
  ];
  const content = card(
    title,
    leading,
    charts(history),
    topSenders(view, senders),
    figures(totals, "totals"),
  );
  return h("div.lane", { class: lane }, content);
}

function destinations({ items }) {
  const tones = { ok: "good", degraded: "warn", open: "bad" };
  const words = { ok: "Delivering", degraded: "Degraded", open: "Down" };
  return card(
    "Calls waiting for delivery",
    table(items, ({ destination }) => destination, [
      ["Destination", ({ destination }) => destination],
      ["State", ({ state }) => badge(words[state], tones[state])],
      ["High", ({ high }) => count(high), "number"],
      ["Normal", ({ normal }) => count(normal), "number"],
      ["Oldest", ({ oldest_age_ms }) => span(oldest_age_ms), "number"],
      ["Last error", ({ error }) => error],
    ]),
  );
}

async function render(view) {
  const [lanes, { senders, status, outbox }] = await Promise.all([
    readLanes(view.api, view.tenant),
    readDetails(view),
  ]);
  const isUnused = LANES.every((lane) => !lanes[lane].at(-1).accepted);
  const running =
    status && `Revision ${status.revision} on ${counted(status.partitions.length, "partition")}`;
  return [
    heading(
      "Lanes",
      "Urgent messages take the high lane, and overtake the normal lane's backlog.",
      status && badge(running, status.healthy ? "good" : "bad"),
    ),
    status?.healthy === false &&
      notice(
        "bad",
        "Some partitions need attention. ",
        view.link("See which, and why", "cluster"),
        ".",
      ),
    isUnused &&
      notice(
        "normal",
        "No message has arrived yet. Send one with ",
        h("code", "headway message send boiler temperature=21.5"),
        ".",
      ),
    h(
      "div.columns",
      LANES.map((lane) => laneCard(view, lane, lanes[lane], senders?.[lane])),
    ),
    outbox?.items.length > 0 && destinations(outbox),
  ];
}

export default { title: "Lanes", render, refreshMs: 1000 };
