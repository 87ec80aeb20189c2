"""Nodes that raise, clear and check alarms."""

from typing import Any

from headway.model.errors import Invalid
from headway.rules.alarm_messages import SEVERITIES
from headway.thingsboard.alarm_rules import RuleReader
from headway.thingsboard.draft import Draft, Targets, kept, maps
from headway.thingsboard.exports import Fields
from headway.thingsboard.messages import as_alarm
from headway.thingsboard.nodes.routing import verdicts
from headway.thingsboard.report import DIFFERS, UNSUPPORTED
from headway.thingsboard.scripts import reading_script
from headway.thingsboard.writing import Script, check_node

_STATUSES = {"ACK": "acknowledged", "UNACK": "unacknowledged"}
_PROFILE_LINKS = {
    "created": ("Alarm Created", "isNewAlarm"),
    "escalated": ("Alarm Severity Updated", "isExistingAlarm", "isSeverityUpdated"),
    "updated": ("Alarm Updated", "isExistingAlarm"),
    "cleared": ("Alarm Cleared", "isClearedAlarm"),
}


def _details(node: Draft) -> Script:
    return reading_script(node, "alarmDetailsBuildJs", "alarmDetailsBuildTbel")


def _propagating(node: Draft, config: Fields, routes: dict[str, Targets]) -> dict[str, Targets]:
    flags = {"related": "propagate", "customer": "propagateToOwner", "tenant": "propagateToTenant"}
    to: dict[str, Any] = {name: config.flag(flag) for name, flag in flags.items()}
    if not any(to.values()):
        return routes
    types = config.texts("relationTypes") or config.texts("propagateRelationTypes") or None
    step = node.step("propagate_alarm", {}, "propagate", **to, types=types)
    return routes | {"created": step + routes["created"], "late": step}


@maps("TbCreateAlarmNode")
def create_alarm(node: Draft) -> None:
    config = node.config
    fields: dict[str, Any] = {"alarm": config.text("alarmType")}
    severity = config.text("severity", "CRITICAL")
    if config.flag("useMessageAlarmData"):
        node.differs("it takes the body's type, severity and details, and the node's propagation")
        own = config.flag("overwriteAlarmDetails", "overwriteAlarmDetails" not in config.nulls)
        script = _details(node) if own else Script("return msg.details ?? {};")
        fields = {"alarm": "$[type]", "severity_from": "$[severity]", "details_script": script}
    else:
        fixed = severity.lower() in SEVERITIES
        fields |= {"severity": severity.lower()} if fixed else {"severity_from": severity}
        fields |= {"unresolved": kept(fields["alarm"]), "details_script": _details(node)}
    routes = {
        "updated": as_alarm(node, "updated", node.to("Updated"), "isExistingAlarm"),
        "created": as_alarm(node, "created", node.to("Created"), "isNewAlarm"),
    }
    emit = "alarm" if any(routes.values()) else None
    node.step("create_alarm", _propagating(node, config, routes), **fields, emit=emit)


@maps("TbClearAlarmNode")
def clear_alarm(node: Draft) -> None:
    alarm = node.config.text("alarmType")
    cleared = as_alarm(node, "cleared", node.to("Cleared"), "isClearedAlarm")
    node.step(
        "clear_alarm",
        {"cleared": cleared, "unchanged": node.to("False")},
        alarm=alarm,
        unresolved=kept(alarm),
        details_script=_details(node),
        emit="alarm" if cleared else None,
    )


@maps("TbCheckAlarmStatusNode")
def alarm_status(node: Draft) -> None:
    parts = [status.partition("_") for status in node.config.texts("alarmStatusList")]
    status = [f"{state.lower()}_{_STATUSES.get(seen, seen)}" for state, _, seen in parts]
    node.step("alarm_status", verdicts(node), id="$[id.id]", status=status)


@maps("TbDeviceProfileNode")
def device_profile(node: Draft) -> None:
    """The rules of every supplied profile, one after another."""
    rules = []
    for profile, report in node.chain.bundle.profiles.items():
        if node.chain.only_profile not in (None, profile):
            continue
        for alarm in profile.fields.part("profileData").parts("alarms"):
            where = f"alarm {alarm.text('alarmType')!r}"
            try:
                reader = RuleReader(node.chain.bundle.acts_as_tenant)
                rule = reader.rule(alarm) | {"profile": profile.title}
                check_node({"type": "alarm_rule", **rule})
            except Invalid as error:
                report.add(f"{where} is left out: {error}", UNSUPPORTED)
                node.differs(f"{where} of the profile {profile.title!r} is left out")
                continue
            for difference in reader.differences:
                report.add(f"{where}: {difference}", DIFFERS)
            rules.append((alarm, rule))
    if not node.chain.bundle.profiles:
        node.differs("it raises no alarms: import the device profiles together with this chain")
    if not rules:
        node.step("pass")
        node.used.update(label.lower() for label, *_ in _PROFILE_LINKS.values())
        return
    routes = {
        relation: as_alarm(node, relation, node.to(label), *flags)
        for relation, (label, *flags) in _PROFILE_LINKS.items()
    }
    emit, following = "alarm" if any(routes.values()) else None, node.to("Success")
    for alarm, rule in reversed(rules):
        own = _propagating(node, alarm, routes) | {"success": following}
        part = "" if rule is rules[0][1] else f"{rule['profile']}: {rule['alarm']}"
        following = node.step("alarm_rule", own, part, **rule, emit=emit)
