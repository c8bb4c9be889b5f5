-- Format 1. A released format never changes: format_2.sql and its successors migrate it.

CREATE TABLE totals (
    last_event INTEGER NOT NULL,
    event_bytes INTEGER NOT NULL,
    settled_bytes INTEGER NOT NULL,
    run_state_bytes INTEGER NOT NULL
);
INSERT INTO totals VALUES (0, 0, 0, 0);

-- Rows are never deleted, so that a removed target keeps its name in old outcomes.
CREATE TABLE targets (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    removed INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    pending INTEGER NOT NULL DEFAULT 0,
    pending_bytes INTEGER NOT NULL DEFAULT 0,
    dead INTEGER NOT NULL DEFAULT 0,
    dead_bytes INTEGER NOT NULL DEFAULT 0,
    delivered INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0
);

-- `stored` is an estimate of the disk space that the event takes, its index entries included.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    accepted_at REAL NOT NULL,
    kind TEXT NOT NULL,
    job TEXT NOT NULL,
    namespace TEXT NOT NULL,
    run_id TEXT,
    event_type TEXT,
    event_time TEXT NOT NULL,
    key_name TEXT NOT NULL,
    digest BLOB,
    replay TEXT,
    size INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    packed BLOB NOT NULL
);
CREATE INDEX events_by_job ON events (job, id, accepted_at);
CREATE INDEX events_by_run ON events (run_id);

-- Apart from `events`, because a duplicate must be known even after its event is gone.
CREATE TABLE seen (event INTEGER PRIMARY KEY, digest BLOB NOT NULL, at REAL NOT NULL);
CREATE INDEX seen_by_digest ON seen (digest);

CREATE TABLE pending (
    target INTEGER NOT NULL,
    event INTEGER NOT NULL,
    job TEXT NOT NULL,
    stored INTEGER NOT NULL,
    replay TEXT,
    PRIMARY KEY (target, event)
) WITHOUT ROWID;
CREATE INDEX pending_by_job ON pending (target, job, event);

CREATE TABLE outcomes (
    event INTEGER NOT NULL,
    target INTEGER NOT NULL,
    state TEXT NOT NULL,
    at REAL NOT NULL,
    reason TEXT NOT NULL,
    detail TEXT NOT NULL,
    status INTEGER,
    PRIMARY KEY (event, target)
) WITHOUT ROWID;

-- The answer that made the letter is its row in `outcomes`.
CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    target INTEGER NOT NULL,
    event INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    UNIQUE (event, target)
);
CREATE INDEX dead_letters_by_target ON dead_letters (target);

-- History: events that no target holds.
CREATE TABLE settled (event INTEGER PRIMARY KEY, stored INTEGER NOT NULL);

-- A job's newest deleted event, while an older one is still held: rewinding across it needs force.
CREATE TABLE gaps (job TEXT PRIMARY KEY, event INTEGER NOT NULL) WITHOUT ROWID;

-- Replays that are still being turned into `pending` rows.
CREATE TABLE rewinds (
    target INTEGER NOT NULL,
    job TEXT NOT NULL,
    next_event INTEGER NOT NULL,
    token TEXT NOT NULL,
    with_purged INTEGER NOT NULL,
    PRIMARY KEY (target, job)
) WITHOUT ROWID;

-- Rewritten with a new id on every change, so the lowest ids are the longest unused.
CREATE TABLE run_states (
    id INTEGER PRIMARY KEY,
    target INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    at REAL NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (target, run_id)
);

CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
    UPDATE totals SET last_event = new.id, event_bytes = event_bytes + new.stored;
    INSERT INTO seen SELECT new.id, new.digest, new.accepted_at WHERE new.digest IS NOT NULL;
    INSERT INTO pending
        SELECT id, new.id, new.job, new.stored, new.replay FROM targets WHERE NOT removed;
    INSERT INTO settled
        SELECT new.id, new.stored WHERE NOT EXISTS (SELECT 1 FROM targets WHERE NOT removed);
END;

CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
    UPDATE totals SET event_bytes = event_bytes - old.stored;
    DELETE FROM outcomes WHERE event = old.id;
    DELETE FROM settled WHERE event = old.id;
END;

CREATE TRIGGER pending_added AFTER INSERT ON pending BEGIN
    UPDATE targets SET pending = pending + 1, pending_bytes = pending_bytes + new.stored
        WHERE id = new.target;
END;

CREATE TRIGGER pending_deleted AFTER DELETE ON pending BEGIN
    UPDATE targets SET pending = pending - 1, pending_bytes = pending_bytes - old.stored
        WHERE id = old.target;
END;

CREATE TRIGGER dead_letter_added AFTER INSERT ON dead_letters BEGIN
    UPDATE targets SET dead = dead + 1, dead_bytes = dead_bytes + new.stored WHERE id = new.target;
END;

CREATE TRIGGER dead_letter_deleted AFTER DELETE ON dead_letters BEGIN
    UPDATE targets SET dead = dead - 1, dead_bytes = dead_bytes - old.stored WHERE id = old.target;
END;

CREATE TRIGGER settled_added AFTER INSERT ON settled BEGIN
    UPDATE totals SET settled_bytes = settled_bytes + new.stored;
END;

CREATE TRIGGER settled_deleted AFTER DELETE ON settled BEGIN
    UPDATE totals SET settled_bytes = settled_bytes - old.stored;
END;

CREATE TRIGGER run_state_added AFTER INSERT ON run_states BEGIN
    UPDATE totals SET run_state_bytes = run_state_bytes + length(new.state) + 128;
END;

CREATE TRIGGER run_state_deleted AFTER DELETE ON run_states BEGIN
    UPDATE totals SET run_state_bytes = run_state_bytes - length(old.state) - 128;
END;
