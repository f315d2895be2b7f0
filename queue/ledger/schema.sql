-- Each doc column holds the row's Go type: jobs, lanes, files and tickets as tagged
-- or positional records, the rest as JSON (see encoding.go). The other columns repeat
-- what must be searched by.

CREATE TABLE site (doc BLOB NOT NULL);
INSERT INTO site VALUES (CAST('{}' AS BLOB));

CREATE TABLE job (
	id       INTEGER PRIMARY KEY,
	path     TEXT NOT NULL,
	identity INTEGER NOT NULL, -- a hash of what requests must share to join
	lane     INTEGER NOT NULL,
	name     TEXT,
	node     TEXT,             -- while an attempt is active
	due      INTEGER,          -- while it backs off
	expires  INTEGER,          -- while a lease can cancel it
	finished INTEGER,          -- once it may be forgotten
	doc      BLOB NOT NULL
);
CREATE INDEX job_lane     ON job (lane);
CREATE INDEX job_name     ON job (name)     WHERE name IS NOT NULL;
CREATE INDEX job_node     ON job (node)     WHERE node IS NOT NULL;
CREATE INDEX job_due      ON job (due)      WHERE due IS NOT NULL;
CREATE INDEX job_expires  ON job (expires)  WHERE expires IS NOT NULL;
CREATE INDEX job_finished ON job (finished) WHERE finished IS NOT NULL;

-- The jobs by path, all but the newest: see paths.go.
CREATE TABLE path (
	path     TEXT,
	identity INTEGER,
	job      INTEGER,
	PRIMARY KEY (path, identity, job)
) WITHOUT ROWID;

CREATE TABLE lane (
	id    INTEGER PRIMARY KEY, -- see laneID
	doc   BLOB NOT NULL,
	live  INTEGER NOT NULL,    -- its jobs are unfinished, or wait for a chore
	jobs  INTEGER NOT NULL,
	bytes INTEGER NOT NULL
);
CREATE INDEX lane_live ON lane (live);

-- The line of jobs on each path, of the shared disk or of a FES node. A job
-- that has always been the only one on its path has no row here.
CREATE TABLE turn (
	path   TEXT,
	writes INTEGER,
	place  INTEGER,
	job    INTEGER NOT NULL,   -- 0 for a release of the file's blocks
	PRIMARY KEY (path, writes, place)
) WITHOUT ROWID;

CREATE TABLE dependency (
	parent INTEGER,
	job    INTEGER,
	PRIMARY KEY (parent, job)
) WITHOUT ROWID;

-- The answers to submissions, kept for as long as their newest job.
CREATE TABLE token (
	hash BLOB PRIMARY KEY,
	job  INTEGER NOT NULL,
	doc  BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX token_job ON token (job);

CREATE TABLE file (
	path  TEXT PRIMARY KEY,
	phase TEXT NOT NULL,
	due   INTEGER NOT NULL,
	doc   BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX file_phase ON file (phase, due);

CREATE TABLE fes (name TEXT PRIMARY KEY, doc BLOB NOT NULL) WITHOUT ROWID;

-- Bytes moved by the hour, for fairshare.
CREATE TABLE recent (
	hour  INTEGER,
	user  TEXT,
	grp   TEXT,
	jobs  INTEGER NOT NULL,
	bytes INTEGER NOT NULL,
	PRIMARY KEY (hour, user, grp)
) WITHOUT ROWID;

-- Totals by the day (UTC), for accounting. They are never pruned.
CREATE TABLE usage (
	day    INTEGER,
	user   TEXT,
	grp    TEXT,
	kind   TEXT,
	fes    TEXT,
	files  INTEGER NOT NULL,
	bytes  INTEGER NOT NULL,
	failed INTEGER NOT NULL,
	PRIMARY KEY (day, user, grp, kind, fes)
) WITHOUT ROWID;
