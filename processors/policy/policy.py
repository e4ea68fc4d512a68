"""A loaded policy, and the order in which it judges a proposal."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from signoff.processors.findings import KnownDestinations, inspect, inspect_secrets, withheld
from signoff.processors.policy import checks, tasks
from signoff.processors.policy.charges import Limit, charges_of
from signoff.processors.policy.conditions import cause_of
from signoff.processors.policy.decision import Match, decide
from signoff.processors.policy.keys import refuse_secret_in
from signoff.processors.policy.names import Name, matches_any
from signoff.processors.policy.plan import Plan
from signoff.processors.policy.risk import DEFAULT_ERROR_CHANCE, assess
from signoff.processors.policy.rules import Rule, is_blank, lacking
from signoff.processors.policy.tasks import Trial
from signoff.processors.policy.variables import Case
from signoff.processors.work_limit import Allowance, Exhausted, spend
from signoff.schemas.memory import Memory
from signoff.schemas.policy import Checklist, PolicyFile
from signoff.schemas.proposal import Proposal
from signoff.schemas.strict_json import Json
from signoff.schemas.verdict import Level, Verdict

MAX_PLANS = 4096  # agents choose their types freely, so the cache has a bound
_MAX_AGENTS = 65_536
_SMALL = 4096  # bytes of proposal
_L1 = Level.L1
_REQUESTER = "task.requested_by"


class Policy:
    _is_part = False  # of a company's and a team's, either of which may hold what the other lets run

    def __init__(
        self,
        version: str,
        file: PolicyFile,
        rules: Sequence[Rule],
        limits: Sequence[Limit],
        variables: Json,
        known: KnownDestinations,
        checklists: Sequence[Checklist] = (),
    ) -> None:
        self.version, self.file, self.rules, self.limits = version, file, rules, limits
        self.roles = frozenset(role for rule in rules for role in rule.spec.approvers or ())
        self._learn_of_tasks(rules)
        self._vars, self._timeout_ms = variables, file.timeout
        self._known, self._checklists = known, checklists
        self._expects_known_destinations = bool(file.packs) or "known" in file.model_fields_set
        self._positions: dict[str, list[int]] = defaultdict(list)  # of the rules, by exact type, or under "*"
        for position, rule in enumerate(rules):
            for pattern in rule.spec.action:
                self._positions["*" if "*" in pattern else pattern].append(position)
        selectors = (*(each.spec for each in rules), *(each.spec for each in limits), *file.error_chance)
        self._agent_patterns = {tuple(selector.agent) for selector in selectors} - {("*",)}
        self._first_agents: dict[tuple[bool, ...], str] = {}  # by which of those patterns they match
        alike, make = lru_cache(_MAX_AGENTS)(self._alike), lru_cache(MAX_PLANS)(self._make_plan)
        self._plan = lru_cache(MAX_PLANS)(lambda type_, agent: make(type_, alike(agent)))

    def _learn_of_tasks(self, rules: Sequence[Rule]) -> None:
        self._sets_both_marks = tasks.BOTH_MARKS.issubset(mark for rule in rules for mark in rule.spec.marks)
        self._minds_tasks = self._sets_both_marks or any(rule.recalls or rule.spec.grantable for rule in rules)
        self._remembered_agents = {agent for rule in rules if "earlier" in rule.recalls for agent in rule.spec.agent}

    def classify(
        self, proposal: Proposal, *, undoable: bool = False, agent_listed: bool = True, memory: Memory | None = None
    ) -> Verdict:
        """`undoable`: the connector can reverse it. `agent_listed`: the configuration names its agent.
        `memory`: that of its task. Without it, a verdict that `needs_memory` is provisional.

        Raises InvalidProposal for one that could not be stored safely even if it were blocked.
        """
        refuse_secret_in(proposal.idempotency_key)
        with Allowance():
            try:
                return self._classify(proposal, undoable, agent_listed, memory)
            except Exhausted:
                return self._withheld(proposal, checks.TOO_COMPLEX)
            except Exception as error:  # a fault of ours must neither stop the partition nor let the action through
                return self._despite(cause_of(error), proposal, agent_listed, memory)

    def checklist(self, type_: str, agent: str) -> list[str]:
        name = Name.of(type_)
        return [question for entry in self._checklists if name.is_in(entry, agent) for question in entry.ask]

    def _classify(self, proposal: Proposal, undoable: bool, agent_listed: bool, memory: Memory | None) -> Verdict:
        plan = self._plan(proposal.type, proposal.agent)
        if len(proposal.canonical) > _SMALL:
            spend(checks.length_of_paths(proposal.content) / 10)
        inspection = inspect(proposal, self._known)
        places = inspection.destinations
        risk = assess(
            inspection.stored.content,
            reads=plan.effect == "read",
            undoable=undoable,
            recipients=len({place.value for place in places if place.kind != "url"}) if places else 0,
            error_chance=plan.error_chance,
        )
        case = Case(inspection.stored, inspection, risk, self._vars, None, memory)
        return (
            self._verdict(case, plan, agent_listed) if self._minds_tasks else self._judge(case, plan, agent_listed, [])
        )

    def _despite(self, fault: str, proposal: Proposal, agent_listed: bool, memory: Memory | None) -> Verdict:
        """After an error, apply the rules without findings or risk. If that fails too, the action is blocked."""
        try:
            inspection = inspect_secrets(proposal)
            case = Case(inspection.stored, inspection, None, self._vars, fault, memory)
            return self._verdict(case, self._plan(proposal.type, proposal.agent), agent_listed)
        except Exception:
            return self._withheld(proposal, checks.failed(fault, Level.FORBIDDEN))

    def _withheld(self, proposal: Proposal, match: Match) -> Verdict:
        errors = (match.error or match.reason,)
        return Verdict(withheld(proposal), match.level, [match.id], match.reason, match.safe_alternative, errors=errors)

    def _verdict(self, case: Case, plan: Plan, agent_listed: bool) -> Verdict:
        trials: list[Trial] = []
        verdict = self._judge(case, plan, agent_listed, trials)
        if trials:
            tasks.complete(verdict, trials)
        if self._remembered_agents:
            verdict.is_remembered = matches_any(self._remembered_agents, case.proposal.agent)
        return verdict

    def _judge(self, case: Case, plan: Plan, agent_listed: bool, trials: list[Trial]) -> Verdict:
        """Adds to `trials` how it came to its verdict, if the action's task may have a bearing on that."""
        stored, inspection = case.proposal, case.inspection
        matches, put_off = plan.matches(case)
        matches += self._built_in(case, plan, matches)
        if self._sets_both_marks and (plan.sends or inspection.destinations) and tasks.leaves(case, plan.effect):
            if case.memory is None:
                put_off = (*put_off, tasks.MARKED)
            elif match := tasks.MARKED.judge(case):
                matches.append(match)
        charges, ceilings, failures = charges_of(plan.limits, case, agent_listed) if plan.limits else ((), (), ())
        matches += failures
        level, rules, reason, alternative, terms, errors, marks = decide(tuple(matches), self._timeout_ms)
        if terms.requester != "allowed" and level in (Level.L2, Level.L3) and is_blank(case.field(_REQUESTER)):
            rule = next(m for m in matches if m.id in rules and m.spec and m.spec.requester == terms.requester)
            matches.append(lacking(rule.id, _REQUESTER))
            level, rules, reason, alternative, terms, errors, marks = decide(tuple(matches), self._timeout_ms)
        if "secret" in inspection.kinds and level is Level.FORBIDDEN:
            stored = inspection.masked()
        # A limit's `max` is a budget for what runs with no person.
        payable = charges if charges and (level < Level.L3 or terms.veto_ms) else ()
        findings, risk = inspection.findings, case.risk
        if trials or (self._minds_tasks and (self._is_part or level > _L1 or plan.recalls or tasks.MARKED in put_off)):
            trials.append(Trial(case, matches, put_off, charges, plan.rules))
        return Verdict(
            stored, level, list(rules), reason, alternative, terms, payable, findings, risk, errors, ceilings, marks
        )

    def _built_in(self, case: Case, plan: Plan, matches: list[Match]) -> list[Match]:
        content, kinds = case.proposal.content, case.inspection.kinds
        task = content.get("task")
        found = [checks.failed(case.fault, Level.L3)] if case.fault else []
        if "secret" in kinds:
            found.append(checks.SECRET if case.inspection.has_certain_secret else checks.GUESSED_SECRET)
        if task and checks.task_forbids(task, case.proposal.type):
            found.append(checks.OUTSIDE_TASK)
        if not plan.is_named and (vague := checks.vagueness(case.proposal.type, content)):
            found.append(vague)
        if content.get("reversible") is False:
            found.append(checks.IRREVERSIBLE)
        if "risk_notes" in content and checks.notes_a_risk(content["risk_notes"]):
            found.append(checks.RISK_NOTES)
        if "unknown_destination" in kinds and (self._expects_known_destinations or (task and task.get("goal"))):
            # If the name has no known verb, an action that the rules put at L0 counts as a read.
            runs_freely = decide(tuple(matches), self._timeout_ms).level is Level.L0
            fetches = plan.effect == "read" or (plan.effect is None and runs_freely)
            found += checks.unknown_destination(case.inspection, fetches=fetches)
        return found

    def _alike(self, agent: str) -> str:
        """An agent that the policy cannot tell from this one. They share their plans, so thousands fit in the cache."""
        if len(self._first_agents) > _MAX_AGENTS:
            self._first_agents.clear()
        return self._first_agents.setdefault(tuple(matches_any(each, agent) for each in self._agent_patterns), agent)

    def _make_plan(self, type_: str, agent: str) -> Plan:
        name = Name.of(type_)
        positions = sorted({*self._positions.get(type_, ()), *self._positions.get("*", ())})
        chances = (entry.chance for entry in self.file.error_chance if name.is_in(entry, agent))
        return Plan(
            name,
            [self.rules[position] for position in positions if name.is_in(self.rules[position].spec, agent)],
            [limit for limit in self.limits if name.is_in(limit.spec, agent)],
            max(chances, default=DEFAULT_ERROR_CHANCE),
        )
