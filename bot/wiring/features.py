"""What the bot has in Telegram: the tools that need Redis, and the features. A new chat command is added here."""

from functools import partial

from bot.agent.toolset import Toolset
from bot.assistant.assistant import Assistant
from bot.assistant.toolbox import Toolbox
from bot.chat.access import Access
from bot.chat.approvals.approvals import Approvals
from bot.chat.approvals.runs import ApprovalRuns
from bot.chat.audit import AuditLog
from bot.chat.conversation import Conversation
from bot.chat.feature import Feature
from bot.chat.hosts import HostList
from bot.chat.media import MediaReader
from bot.chat.messenger import Messenger
from bot.chat.origin import Origins
from bot.chat.turns.running import Means
from bot.chat.turns.turns import Turns
from bot.chat.uploads import MissingUploads, Uploads
from bot.chat.usage import UsageReport
from bot.data.copies.toolset import Copies
from bot.knowledge.facts.notes import Notes
from bot.knowledge.facts.teaching import Facts, Teach
from bot.knowledge.library import Library
from bot.knowledge.listing import Listing
from bot.knowledge.reports.chat import ReportCommands
from bot.knowledge.reports.toolset import Reports
from bot.masking import Secrets
from bot.oncall.heartbeats.commands import Heartbeats
from bot.oncall.heartbeats.lateness import Lateness
from bot.oncall.incidents import recollection
from bot.oncall.incidents.actions import QuestionsOnCall
from bot.oncall.incidents.buttons import IncidentButtons
from bot.oncall.incidents.duty import Duty
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.incidents.keeper import Keeper
from bot.oncall.incidents.listing import IncidentList, IncidentTools
from bot.oncall.incidents.origin import Investigation
from bot.oncall.incidents.silences import Silences
from bot.oncall.liveness.attendance import Attendance
from bot.oncall.monitor.commands import Monitor
from bot.oncall.monitor.examiner import Examiner
from bot.oncall.monitor.hosts import HostChecks
from bot.oncall.monitor.places import Places
from bot.oncall.monitor.services import USUAL_SECONDS, ServiceChecks
from bot.oncall.monitor.summary import MorningSummary
from bot.oncall.recorder.chart import HistoryChart
from bot.oncall.recorder.past import Archive
from bot.oncall.recorder.recorder import Recorder
from bot.oncall.recorder.scribe import Scribe
from bot.oncall.recorder.status import HostStatus
from bot.oncall.recorder.toolset import HostHistory
from bot.oncall.watches.charts import Charts
from bot.oncall.watches.checks import Checks
from bot.oncall.watches.handover import Handover
from bot.oncall.watches.listing import WatchList
from bot.oncall.watches.runs import WatchRuns
from bot.oncall.watches.toolset import WatchTools
from bot.oncall.webhooks.addresses import Addresses
from bot.settings import Settings
from bot.store.chats import Transcript
from bot.store.connection import DAY, Store
from bot.store.knowledge import Shelf
from bot.store.people import People
from bot.store.recordings import Recordings
from bot.wiring.machine import Machine


class ChatParts:
    """What several tools and features share."""

    def __init__(
        self, settings: Settings, secrets: Secrets, store: Store, shelf: Shelf, machine: Machine, messenger: Messenger
    ) -> None:
        self.settings = settings
        self.secrets = secrets
        self.store = store
        self.machine = machine
        self.messenger = messenger
        self.people = People(store, settings.telegram_allowed_users)
        self.attendance = Attendance(store, self.people, settings)
        self.uploads = Uploads(store, machine.launcher, settings.pocketops_home)
        self.access = Access(self.people, self.uploads)
        copies = Copies(machine.databases, machine.home, self.uploads.add_copy)
        self.archive = Archive(Recordings(store), secrets, settings.record_seconds)
        self.history_chart = HistoryChart(self.archive, machine.launcher, settings.timezone)
        history = HostHistory(machine.fleet, self.archive, self.history_chart, settings.timezone)
        self.readers = Toolbox(settings, secrets, [*machine.toolsets, copies, history])  # for what runs with no model
        self.examiner = Examiner(store, self.people, self.readers)
        self.library = Library(shelf, machine.databases, settings.timezone)
        self.facts = Facts(self.library, machine.fleet, secrets)
        self.reports = Reports(self.library, self.readers)
        self.checks = Checks(self.readers, self.reports, machine.home.name, settings.timezone)


def chat_toolsets(parts: ChatParts) -> list[Toolset]:
    settings = parts.settings
    machine = parts.machine
    return [
        *parts.readers.toolsets,
        parts.facts,
        parts.reports,
        MissingUploads(parts.uploads),
        WatchTools(settings, parts.store, parts.checks, machine.databases, machine.fleet, parts.secrets.mask),
        IncidentTools(parts.store, settings.timezone),
    ]


def chat_features(parts: ChatParts, assistant: Assistant) -> list[Feature]:
    """In the order of the menu."""
    settings = parts.settings
    store = parts.store
    home = parts.machine.home.name
    history_seconds = settings.history_days * DAY
    transcripts = partial(Transcript, store, keep_seconds=history_seconds)
    origins = _origins(parts)
    approvals = Approvals(store, parts.people, origins, home)
    conversation = Conversation(settings, parts.secrets, store, transcripts, approvals, parts.uploads)
    listing = Listing(parts.library)
    report_commands = ReportCommands(parts.reports, listing, conversation, history_seconds)
    media = MediaReader(parts.messenger, assistant.provider, parts.uploads)
    return [
        conversation,
        UsageReport(settings, store),
        approvals,
        ApprovalRuns(store, parts.access, assistant.toolbox, origins, home),
        Turns(Means(assistant, parts.access, approvals, media, origins, transcripts, report_commands.buttons)),
        report_commands,
        listing,
        HostList(parts.machine.fleet),
        HostStatus(parts.machine.fleet, parts.archive, parts.history_chart),
        Notes(parts.library, listing, parts.secrets),
        Teach(parts.facts, conversation),
        *_incident_features(parts),
        *_watch_features(parts),
        *_monitor_features(parts),
        AuditLog(store, settings.timezone),
    ]


async def record_hosts(parts: ChatParts) -> None:
    """For as long as the bot runs. The standard checks see each round."""
    fleet = parts.machine.fleet
    checks = HostChecks(parts.store, parts.people, fleet, parts.examiner)
    await checks.start()
    scribe = Scribe(parts.store, parts.secrets, parts.settings.record_seconds, [checks.observe])
    await Recorder(fleet, scribe).run()


def _origins(parts: ChatParts) -> Origins:
    fleet = parts.machine.fleet
    return {
        "message": QuestionsOnCall(parts.messenger, partial(recollection.untold, parts.store), parts.store),
        "investigation": Investigation(
            parts.store, parts.secrets, parts.settings.timezone, fleet.name_of, fleet.peers_of
        ),
    }


def _incident_features(parts: ChatParts) -> list[Feature]:
    settings = parts.settings
    store = parts.store
    fleet = parts.machine.fleet
    investigations = Investigations(store, settings.investigations_per_hour)
    silences = Silences(store, fleet, settings.timezone)
    return [
        Addresses(store, settings, parts.messenger),
        IncidentList(store, settings.timezone),
        Duty(store, parts.people, parts.messenger, settings.escalate_seconds),
        silences,
        IncidentButtons(store, investigations, silences),
        Keeper(store, parts.people, investigations, fleet.name_of, settings),
    ]


def _watch_features(parts: ChatParts) -> list[Feature]:
    zone = parts.settings.timezone
    mask = parts.secrets.mask
    return [
        WatchList(parts.store, mask, zone),
        Handover(parts.store, mask, zone),
        WatchRuns(
            parts.checks, parts.access, Charts(parts.machine.launcher, zone), mask, zone, parts.settings.record_seconds
        ),
    ]


def _monitor_features(parts: ChatParts) -> list[Feature]:
    settings = parts.settings
    store = parts.store
    databases = parts.machine.databases
    places = Places(
        parts.machine.fleet,
        is_recording=bool(settings.record_seconds),
        targets={parts.secrets.mask(target): target for target in settings.probe_targets},
        databases={} if databases.is_demo else databases.sources,
    )
    return [
        Monitor(store, places, settings.timezone),
        ServiceChecks(store, places, parts.examiner, settings.record_seconds or USUAL_SECONDS),
        MorningSummary(store, places, parts.examiner, settings.timezone),
        Heartbeats(store, settings, parts.messenger),
        Lateness(settings, parts.attendance),
    ]
