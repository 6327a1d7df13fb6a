"""The stored format. Migration N makes format N; a released one is never edited.

The statements are plain SQL. A database fills in `{serial}`, its type for a key that counts up.
Large columns come last, so that listing and fencing never read them.
"""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            seq {serial}, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, name TEXT NOT NULL,
            conversation TEXT, user_id TEXT, status TEXT NOT NULL, owner TEXT,
            token BIGINT NOT NULL, resumes INTEGER NOT NULL, flawed INTEGER NOT NULL,
            started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION,
            steps INTEGER NOT NULL DEFAULT 0, task_queue TEXT, parent TEXT,
            streamed INTEGER NOT NULL DEFAULT 0, cancelling INTEGER NOT NULL DEFAULT 0,
            woken INTEGER NOT NULL DEFAULT 0, due DOUBLE PRECISION,
            origin TEXT, input TEXT NOT NULL, result TEXT)""",
        "CREATE INDEX runs_by_status ON runs (status, seq)",
        "CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL",
        "CREATE INDEX runs_flawed ON runs (seq) WHERE flawed = 1",
        "CREATE INDEX runs_by_user ON runs (user_id) WHERE user_id IS NOT NULL",
        """CREATE INDEX runs_by_conversation ON runs (conversation, seq)
            WHERE conversation IS NOT NULL""",
        "CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL",
        """CREATE UNIQUE INDEX one_open_turn ON runs (conversation)
            WHERE kind = 'turn' AND status IN ('running', 'waiting', 'interrupted')""",
        """CREATE TABLE records (
            seq {serial}, run BIGINT NOT NULL, path TEXT NOT NULL, status TEXT NOT NULL,
            digest TEXT NOT NULL, usage TEXT, value TEXT NOT NULL, UNIQUE (run, path))""",
        """CREATE TABLE events (
            run BIGINT NOT NULL, id BIGINT NOT NULL, key TEXT, type TEXT NOT NULL,
            at_ms DOUBLE PRECISION NOT NULL, path TEXT NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (run, id))""",
        """CREATE TABLE sensitive (
            seq {serial}, scope TEXT NOT NULL, owner TEXT NOT NULL, value TEXT NOT NULL)""",
        "CREATE INDEX sensitive_by_owner ON sensitive (scope, owner)",
        """CREATE TABLE conversations (
            id TEXT NOT NULL PRIMARY KEY, user_id TEXT, status TEXT NOT NULL,
            updated DOUBLE PRECISION NOT NULL, profile TEXT NOT NULL, state TEXT)""",
        "CREATE INDEX conversations_by_update ON conversations (updated)",
        "CREATE INDEX conversations_by_status ON conversations (status, updated)",
        "CREATE INDEX conversations_by_user ON conversations (user_id) WHERE user_id IS NOT NULL",
        """CREATE TABLE messages (
            seq {serial}, conversation TEXT NOT NULL, role TEXT NOT NULL, run TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL, text TEXT NOT NULL)""",
        "CREATE INDEX messages_by_conversation ON messages (conversation, seq)",
        """CREATE TABLE memory (
            scope TEXT NOT NULL, owner TEXT NOT NULL, path TEXT NOT NULL,
            expires DOUBLE PRECISION, value TEXT NOT NULL, PRIMARY KEY (scope, owner, path))""",
        "CREATE INDEX memory_by_expiry ON memory (expires) WHERE expires IS NOT NULL",
        """CREATE TABLE inbox (
            run BIGINT NOT NULL, ticket TEXT NOT NULL, key TEXT NOT NULL, value TEXT,
            PRIMARY KEY (run, ticket))""",
    ),
    # Rows belong to a project, and a run may have the status `erased`. Until a project opens the
    # store, earlier rows are marked, in place of a name, with a tab and the origin of their runs.
    # They are `unencrypted` until it has looked for credentials in them.
    (
        "ALTER TABLE conversations RENAME TO old_conversations",
        """CREATE TABLE conversations (
            id TEXT NOT NULL, project TEXT NOT NULL, key TEXT NOT NULL, user_id TEXT,
            status TEXT NOT NULL, updated DOUBLE PRECISION NOT NULL,
            unencrypted INTEGER NOT NULL DEFAULT 0, profile TEXT NOT NULL, state TEXT,
            PRIMARY KEY (id, project))""",
        """INSERT INTO conversations SELECT id, '\t' || coalesce((SELECT origin FROM runs
                WHERE conversation = old_conversations.id ORDER BY seq DESC LIMIT 1), '{{}}'),
            id, user_id, status, updated, 1, profile, state FROM old_conversations""",
        "DROP TABLE old_conversations",
        "CREATE INDEX conversations_by_update ON conversations (updated)",
        "CREATE INDEX conversations_by_status ON conversations (status, updated)",
        "CREATE INDEX conversations_by_user ON conversations (user_id) WHERE user_id IS NOT NULL",
        "CREATE INDEX conversations_unencrypted ON conversations (project) WHERE unencrypted = 1",
        "ALTER TABLE runs RENAME TO old_runs",
        """CREATE TABLE runs (
            project TEXT NOT NULL, unencrypted INTEGER NOT NULL DEFAULT 0,
            seq {serial}, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, name TEXT NOT NULL,
            conversation TEXT, user_id TEXT, status TEXT NOT NULL, owner TEXT,
            token BIGINT NOT NULL, resumes INTEGER NOT NULL, flawed INTEGER NOT NULL,
            started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION,
            steps INTEGER NOT NULL DEFAULT 0, task_queue TEXT, parent TEXT,
            streamed INTEGER NOT NULL DEFAULT 0, cancelling INTEGER NOT NULL DEFAULT 0,
            woken INTEGER NOT NULL DEFAULT 0, due DOUBLE PRECISION,
            origin TEXT, input TEXT NOT NULL, result TEXT)""",
        """INSERT INTO runs SELECT coalesce((SELECT project FROM conversations
            WHERE id = old_runs.conversation), '\t' || origin, ''),
            CASE kind WHEN 'pipeline' THEN 1 ELSE 0 END, old_runs.* FROM old_runs""",
        "DROP TABLE old_runs",
        "CREATE INDEX runs_unencrypted ON runs (project) WHERE unencrypted = 1",
        "CREATE INDEX runs_by_status ON runs (status, seq)",
        "CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL",
        "CREATE INDEX runs_flawed ON runs (seq) WHERE flawed = 1",
        "CREATE INDEX runs_by_user ON runs (user_id) WHERE user_id IS NOT NULL",
        """CREATE INDEX runs_by_conversation ON runs (conversation, seq)
            WHERE conversation IS NOT NULL""",
        "CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL",
        """CREATE UNIQUE INDEX one_open_turn ON runs (conversation, project)
            WHERE kind = 'turn' AND status IN ('running', 'waiting', 'interrupted')""",
        "ALTER TABLE messages ADD COLUMN project TEXT NOT NULL DEFAULT ''",
        """UPDATE messages SET project = coalesce(
            (SELECT project FROM conversations WHERE id = messages.conversation), '')""",
        "ALTER TABLE sensitive ADD COLUMN project TEXT NOT NULL DEFAULT ''",
        """UPDATE sensitive SET project = coalesce(CASE scope
            WHEN 'run' THEN (SELECT project FROM runs WHERE id = sensitive.owner)
            ELSE (SELECT project FROM conversations WHERE id = sensitive.owner) END, '')""",
        "ALTER TABLE memory RENAME TO old_memory",
        """CREATE TABLE memory (
            scope TEXT NOT NULL, owner TEXT NOT NULL, path TEXT NOT NULL, project TEXT NOT NULL,
            expires DOUBLE PRECISION, value TEXT NOT NULL,
            PRIMARY KEY (scope, owner, path, project))""",
        # Nothing says who wrote a value, so each project that could have read it gets a copy.
        """INSERT INTO memory SELECT scope, owner, path, coalesce(project, '\t{{}}'), expires, value
            FROM old_memory LEFT JOIN (
                SELECT 'conversation' AS scope, id AS owner, project FROM conversations
                UNION SELECT 'user', user_id, project FROM conversations
                UNION SELECT 'project', '', project FROM conversations
            ) readers USING (scope, owner)""",
        "DROP TABLE old_memory",
        "CREATE INDEX memory_by_expiry ON memory (expires) WHERE expires IS NOT NULL",
        """CREATE TABLE side_effects (
            seq {serial}, project TEXT NOT NULL, scope TEXT NOT NULL, owner TEXT NOT NULL,
            key TEXT NOT NULL UNIQUE, run TEXT NOT NULL, path TEXT NOT NULL, node TEXT NOT NULL,
            agent TEXT NOT NULL, tool TEXT NOT NULL, fingerprint TEXT NOT NULL,
            status TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, arguments TEXT NOT NULL,
            result TEXT)""",
        "CREATE INDEX side_effects_by_owner ON side_effects (scope, owner)",
        "CREATE TABLE unassigned (project TEXT NOT NULL PRIMARY KEY)",
        """INSERT INTO unassigned SELECT project FROM runs WHERE project != ''
            UNION SELECT project FROM conversations UNION SELECT project FROM memory""",
    ),
    # Messages name their senders, and customers have tokens, allowances and feedback.
    # A message has `content` beside its text: the ids of its files, or a reply's rich content.
    # An escalated conversation has an `urgency`, from 0 for critical, and the time when it began.
    # Messages wait in `outbox` for a connection that has not taken them.
    # `turns` and `requests` are the record of traffic. A conversation is `uncounted` until the
    # turns of earlier releases have been entered there.
    # A file is stored once, for as long as a run holds it. A hold may precede its run.
    (
        "ALTER TABLE messages ADD COLUMN message_id TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE messages ADD COLUMN author TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE messages ADD COLUMN content TEXT NOT NULL DEFAULT '{{}}'",
        """CREATE TABLE tokens (
            digest TEXT NOT NULL PRIMARY KEY, project TEXT NOT NULL, conversation TEXT NOT NULL,
            expires DOUBLE PRECISION NOT NULL, anonymous INTEGER NOT NULL)""",
        "CREATE INDEX tokens_by_conversation ON tokens (conversation)",
        "CREATE INDEX tokens_by_expiry ON tokens (expires)",
        """CREATE TABLE allowances (
            name TEXT NOT NULL, project TEXT NOT NULL, item TEXT NOT NULL,
            expires DOUBLE PRECISION NOT NULL, PRIMARY KEY (name, project, item))""",
        "CREATE INDEX allowances_by_name ON allowances (name, project, expires)",
        "CREATE INDEX allowances_by_expiry ON allowances (expires)",
        """CREATE TABLE feedback (
            conversation TEXT NOT NULL, project TEXT NOT NULL, run TEXT NOT NULL,
            helpful INTEGER NOT NULL, at DOUBLE PRECISION NOT NULL, comment TEXT NOT NULL,
            PRIMARY KEY (conversation, project, run))""",
        "CREATE INDEX feedback_by_time ON feedback (at)",
        """CREATE TABLE labels (
            id TEXT NOT NULL PRIMARY KEY, project TEXT NOT NULL, conversation TEXT NOT NULL,
            run TEXT, at DOUBLE PRECISION NOT NULL, intents TEXT NOT NULL, text TEXT NOT NULL)""",
        "CREATE INDEX labels_by_time ON labels (project, at)",
        "CREATE INDEX labels_by_conversation ON labels (conversation)",
        "CREATE TABLE erased (mark TEXT NOT NULL PRIMARY KEY)",
        "ALTER TABLE conversations ADD COLUMN opened DOUBLE PRECISION NOT NULL DEFAULT 0",
        "ALTER TABLE conversations ADD COLUMN urgency INTEGER",
        "ALTER TABLE conversations ADD COLUMN escalated DOUBLE PRECISION",
        """UPDATE conversations SET escalated = updated, urgency = CASE
            WHEN state LIKE '%"priority":"critical","transfer":%' THEN 0
            WHEN state LIKE '%"priority":"high","transfer":%' THEN 1
            WHEN state LIKE '%"priority":"low","transfer":%' THEN 3
            ELSE 2 END WHERE status = 'escalated'""",
        "DROP INDEX conversations_by_update",
        "DROP INDEX conversations_by_status",
        """CREATE INDEX conversations_by_update
            ON conversations (project, updated, id, status, user_id)""",
        """CREATE INDEX conversations_by_urgency
            ON conversations (project, urgency, escalated, id, status, user_id)
            WHERE status = 'escalated'""",
        """CREATE TABLE outbox (
            seq {serial}, project TEXT NOT NULL, conversation TEXT NOT NULL,
            connection TEXT NOT NULL, key TEXT NOT NULL UNIQUE, attempts INTEGER NOT NULL,
            due DOUBLE PRECISION NOT NULL, owner TEXT, payload TEXT NOT NULL)""",
        "CREATE INDEX outbox_by_conversation ON outbox (conversation, seq)",
        "ALTER TABLE conversations ADD COLUMN anonymous INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE conversations ADD COLUMN uncounted INTEGER NOT NULL DEFAULT 0",
        "UPDATE conversations SET uncounted = 1",
        "CREATE INDEX conversations_uncounted ON conversations (project) WHERE uncounted = 1",
        """CREATE TABLE turns (
            conversation TEXT NOT NULL, project TEXT NOT NULL, run TEXT NOT NULL,
            at DOUBLE PRECISION NOT NULL, status TEXT NOT NULL,
            latency_ms DOUBLE PRECISION NOT NULL, model_calls INTEGER NOT NULL,
            cost_usd DOUBLE PRECISION, escalated INTEGER NOT NULL, failed_tools TEXT,
            PRIMARY KEY (conversation, project, run))""",
        "CREATE INDEX turns_by_time ON turns (project, at)",
        """CREATE TABLE requests (
            conversation TEXT NOT NULL, project TEXT NOT NULL, key TEXT NOT NULL,
            run TEXT NOT NULL, last_run TEXT NOT NULL, at DOUBLE PRECISION NOT NULL,
            status TEXT NOT NULL, intent TEXT, target TEXT, confidence DOUBLE PRECISION,
            sure INTEGER NOT NULL, placed_by TEXT, agent TEXT, missed INTEGER NOT NULL,
            text TEXT NOT NULL, PRIMARY KEY (conversation, project, key))""",
        "CREATE INDEX requests_by_time ON requests (project, at)",
        """CREATE TABLE files (
            digest TEXT NOT NULL PRIMARY KEY, size BIGINT NOT NULL, data BYTEA NOT NULL)""",
        """CREATE TABLE run_files (
            run TEXT NOT NULL, digest TEXT NOT NULL, at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (run, digest))""",
        "CREATE INDEX run_files_by_digest ON run_files (digest)",
    ),
    # `journal` holds the records and events of a turn that has ended, in place of their rows, as
    # the JSON `[records, events]`. `packed_state` takes the place of `state` at a conversation's
    # next turn. Both are compressed with zlib.
    (
        "ALTER TABLE runs ADD COLUMN journal BYTEA",
        "ALTER TABLE conversations ADD COLUMN packed_state BYTEA",
    ),
)
FORMAT = len(MIGRATIONS)


def too_new(version: int) -> str:
    return (
        f"has format {version}, from a newer release of fanfold, and this one reads up to "
        f"format {FORMAT}; upgrade fanfold"
    )


TABLES = {
    "runs": "seq",
    "records": "seq",
    "events": "run, id",
    "sensitive": "seq",
    "conversations": "id, project",
    "messages": "seq",
    "memory": "scope, owner, path, project",
    "inbox": "run, ticket",
    "side_effects": "seq",
    "unassigned": "project",
    "tokens": "digest",
    "allowances": "name, project, item",
    "labels": "id",
    "erased": "mark",
    "feedback": "conversation, project, run",
    "outbox": "seq",
    "turns": "conversation, project, run",
    "requests": "conversation, project, key",
    "files": "digest",
    "run_files": "run, digest",
}
"""Every table, with its primary key."""
