"""Cases reviewed since the groups were fitted become similar cases too."""

from datetime import timedelta

from sqlalchemy import select, update

from cxr_triage.cases.record import Record
from cxr_triage.cases.tables import Case, Review
from cxr_triage.clusters.latents import Reading, keep_latents, lacks_latent, try_latent
from cxr_triage.clusters.serving import find_served
from cxr_triage.clusters.tables import Grouping
from cxr_triage.database import now
from cxr_triage.work import check_stop, periodic

REVIEWS_PER_RUN = 1000
# A review gets its time before it commits, and by another machine's clock.
LATEST_COMMIT = timedelta(minutes=5)


@periodic("read_latents", every=timedelta(minutes=1))
def read_new_latents(record: Record) -> None:
    until = now() - LATEST_COMMIT
    triage, grouping = find_served(record)
    if grouping is None:
        return
    unread = (
        select(Case.id, Case.sha256, Review.created_at)
        .join_from(Review, Case)
        .where(Review.created_at >= grouping.read_until, lacks_latent(grouping.model_id))
        .order_by(Review.created_at)
    )
    with record.database.reading() as session:
        reviews = session.execute(unread.limit(REVIEWS_PER_RUN)).all()

    def read(sha256: str) -> Reading | None:
        check_stop()
        with record.intake.giving_way():
            record.intake.make_room()
            return try_latent(record.images, triage, sha256)

    originals = {review.id: review.sha256 for review in reviews}
    readings = ((case_id, read(sha256)) for case_id, sha256 in originals.items())
    keep_latents(record.database, grouping.model_id, readings)
    if len(reviews) == REVIEWS_PER_RUN:
        until = min(until, reviews[-1].created_at)
    if reviews:
        behind = update(Grouping).where(Grouping.id == grouping.id, Grouping.read_until < until)
        with record.database.writing() as session:
            session.execute(behind.values(read_until=until))
