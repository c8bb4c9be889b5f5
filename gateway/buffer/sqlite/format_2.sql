-- From format 1 to 2. Events that were stored before have no head; theirs is made from the body.

-- The id is a hash of the content.
CREATE TABLE footprints (
    id INTEGER PRIMARY KEY,
    content BLOB NOT NULL
);

-- Counts the heads that refer to a footprint, by all else that a filter sees. '' stands for NULL.
CREATE TABLE event_groups (
    footprint INTEGER NOT NULL,
    key_name TEXT NOT NULL,
    event_type TEXT NOT NULL,
    targets TEXT NOT NULL,
    events INTEGER NOT NULL,
    last_at REAL NOT NULL,
    PRIMARY KEY (footprint, key_name, event_type, targets)
) WITHOUT ROWID;

-- Apart from `events`, so that a million of them can be read without their bodies' pages.
CREATE TABLE heads (
    event INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    run TEXT,
    event_type TEXT,
    key_name TEXT NOT NULL,
    targets TEXT,
    footprint INTEGER NOT NULL,
    accepted_at REAL NOT NULL
);

-- As `gaps`, for a replay that reaches other jobs. Footprint 0 stands for all that did not fit.
CREATE TABLE footprint_gaps (
    footprint INTEGER NOT NULL,
    event INTEGER NOT NULL,
    job TEXT NOT NULL,
    event_type TEXT,
    key_name TEXT NOT NULL,
    content BLOB
);
-- A filter can tell events with one footprint apart by their key and type.
CREATE UNIQUE INDEX footprint_gaps_by_kind
    ON footprint_gaps (footprint, key_name, ifnull(event_type, ''));

-- One row for each time that the file was found damaged and rebuilt.
CREATE TABLE salvages (at REAL NOT NULL, lost_events INTEGER NOT NULL);

ALTER TABLE targets ADD COLUMN last_delivered INTEGER;
DROP INDEX pending_by_job;

-- Lets one statement, and so one sync, store an event with its head and its footprint.
CREATE VIEW new_events AS
    SELECT events.*, run, targets, footprint, content
    FROM events JOIN heads ON event = events.id JOIN footprints ON footprints.id = footprint;

CREATE TRIGGER new_event INSTEAD OF INSERT ON new_events BEGIN
    INSERT INTO events VALUES (
        new.id, new.accepted_at, new.kind, new.job, new.namespace, new.run_id, new.event_type,
        new.event_time, new.key_name, new.digest, new.replay, new.size, new.stored, new.packed);
    INSERT INTO heads VALUES (
        new.id, new.job, new.run, new.event_type, new.key_name, new.targets, new.footprint,
        new.accepted_at);
    INSERT INTO footprints VALUES (new.footprint, new.content) ON CONFLICT (id) DO NOTHING;
    INSERT INTO event_groups VALUES (
        new.footprint, new.key_name, coalesce(new.event_type, ''), coalesce(new.targets, ''), 1,
        new.accepted_at)
        ON CONFLICT (footprint, key_name, event_type, targets)
        DO UPDATE SET events = events + 1, last_at = new.accepted_at;
END;

CREATE TRIGGER event_deleted_with_head AFTER DELETE ON events BEGIN
    DELETE FROM heads WHERE event = old.id;
END;

CREATE TRIGGER head_deleted AFTER DELETE ON heads BEGIN
    UPDATE event_groups SET events = events - 1
        WHERE footprint = old.footprint AND key_name = old.key_name
        AND event_type = coalesce(old.event_type, '') AND targets = coalesce(old.targets, '');
    DELETE FROM event_groups WHERE footprint = old.footprint AND events = 0;
    DELETE FROM footprints WHERE id = old.footprint
        AND NOT EXISTS (SELECT 1 FROM event_groups WHERE footprint = old.footprint);
END;
