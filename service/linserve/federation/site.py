"""A site's side of a job. It runs in a process of a pool, once the request's signature holds."""

import time

import numpy as np

from linserve.federation import protocol
from linserve.federation.job_folder import MOST_CLOCK_ERROR, JobFolder
from linserve.federation.job_rows import JobRows
from linserve.federation.members import FEWEST_SITES, Membership, Share
from linserve.federation.messages import End, Job, Message, Round, decline
from linserve.federation.shared_table import read_share
from linserve.federation.statistics import Query
from linserve.logs import log, note
from linserve.readers.spelling import header_key
from linserve.registry.trained import Server
from linserve.settings import Settings
from linserve_core.errors import LinserveError, quote, quote_some
from linserve_core.parallel import one_blas_thread

_REPLAYED = "It has had this request before."
_UNREADABLE = "It can't make sense of the request. The sites may have different releases."


def answer(request: tuple[str, bytes], server: Server) -> bytes:
    """The signed answer to what a member of the federation has sent."""
    (sender, content), settings = request, server.settings()
    membership = Membership.of(settings)
    note(coordinator=sender)
    try:
        reply = _reply(sender, content, membership, settings)
    except LinserveError as error:
        log("Refused a federated request.", "warning", cause=error.cause)
        raise
    return protocol.signed(membership.identity, f"answer to {protocol.digest(content)}", reply)


def _reply(sender: str, content: bytes, membership: Membership, settings: Settings) -> bytes:
    try:
        message = Message.model_validate_json(content).root
    except ValueError:
        decline(_UNREADABLE)
    name = protocol.digest(content) if isinstance(message, Job) else message.job
    folder = JobFolder(settings.data_dir, name)
    note(federated_job=folder.job[:16])
    # It may come before the job has been joined. Any member could as well refuse its own part.
    if isinstance(message, End):
        folder.end()
        log("Ended a federated job.")
        return b""
    job = message if isinstance(message, Job) else _open_job(folder)
    note(share=job.share)
    if sender != job.coordinator:
        decline("The job is another coordinator's.")
    if isinstance(message, Round):
        return _sum(message, content, job, folder, membership)
    columns = {"target": job.columns.target, "columns": job.columns.features}
    log("Was asked to join a federated job.", "info", sites=job.sites, **columns)
    return _join(job, _permitted(job, membership), folder, settings)


def _open_job(folder: JobFolder) -> Job:
    try:
        return Job.model_validate_json((folder.private / "job.json").read_bytes())
    except FileNotFoundError:
        decline("It has no such job, or the job has ended.")


def _permitted(job: Job, membership: Membership) -> Share:
    share = membership.federation.shares.get(job.share)
    if share is None or job.coordinator not in share.coordinators:
        decline(f"It has no share {quote(job.share)} for {quote(job.coordinator)} to coordinate.")
    if sorted(job.sites) != sorted(set(share.sites)) or membership.name not in share.sites:
        decline(f"It takes part only with exactly these sites: {quote_some(share.sites)}.")
    if len(job.sites) < FEWEST_SITES:
        decline(f"It takes part only with at least {FEWEST_SITES} sites.")
    shared = set(map(header_key, share.columns))
    if unlisted := [name for name in job.columns.types if header_key(name) not in shared]:
        decline(f"It doesn't share {quote_some(unlisted)}.")
    return share


def _join(job: Job, share: Share, folder: JobFolder, settings: Settings) -> bytes:
    if abs(job.issued_at - time.time()) > MOST_CLOCK_ERROR:
        decline(f"The request's time is over {MOST_CLOCK_ERROR} seconds from its own clock.")
    if not folder.claim("opened"):
        decline(_REPLAYED)
    job.columns.check()
    rows = JobRows.of(read_share(settings.source_root, share, job.columns), share, job)
    private, public = protocol.fresh_keys()
    try:
        folder.private.mkdir()
        rows.save(folder.private)
        (folder.private / "key").write_bytes(private)
        (folder.private / "job.json").write_text(job.model_dump_json(), "utf-8")
    except OSError:
        if folder.has_ended:
            decline("The job has ended.")
        folder.end()
        raise LinserveError("storage_full", "Its data folder can't hold the job's rows.") from None
    if folder.has_ended:
        folder.end()
    return public


@one_blas_thread
@np.errstate(all="ignore")
def _sum(
    round: Round, content: bytes, job: Job, folder: JobFolder, membership: Membership
) -> bytes:
    share = _permitted(job, membership)
    keys = _fresh_keys(round, job, membership)
    if round.number > share.max_rounds:
        decline(
            f"The job needs more rounds than its max_rounds, {share.max_rounds}. One-vs-rest and "
            "separated classes need many."
        )
    if not folder.claim(f"round-{round.number}"):
        decline(_REPLAYED)
    try:
        rows, private = JobRows.load(folder.private), (folder.private / "key").read_bytes()
        queries = [Query.of(question, job.columns) for question in round.questions]
        sums = np.concatenate(list(map(rows.sums, queries)))
        masked = protocol.masked(sums, content, membership.name, private, keys)
    except LinserveError:
        raise
    except OverflowError:
        decline("A sum is too large for the range that can be masked. Rescale the numbers.")
    except (ValueError, LookupError, TypeError, OSError):
        decline(_UNREADABLE)
    asked = sorted({question.statistic for question in round.questions})
    log("Answered a federated round.", round=round.number, statistics=asked, sums=len(sums))
    return masked


def _fresh_keys(round: Round, job: Job, membership: Membership) -> dict[str, bytes]:
    """Each must be signed for this job by its site, or it could be the coordinator's own."""
    keys = {}
    for name in job.sites:
        pinned, message = membership.federation.sites[name].public_key, round.keys.get(name, "")
        if not (key := protocol.verified(pinned, f"answer to {round.job}", bytes.fromhex(message))):
            decline(f"The fresh key of {quote(name)} is not signed by the key that its file pins.")
        keys[name] = key
    return keys
