create type job_state as enum ('queued', 'running', 'done', 'failed');

create table jobs (
    id bigint generated always as identity primary key,
    key text not null unique,
    data bytea not null,
    rounds integer not null,
    state job_state not null default 'queued',
    -- When the job next needs a worker: to run it, to take back its lease, or to announce its end.
    -- Null once it has been announced.
    due_at timestamptz default now(),
    -- Only grows, so it tells the holder of the lease from all earlier ones.
    claims integer not null default 0,
    -- The claims that count against the limit: those that were not handed back.
    attempts integer not null default 0,
    digest text,
    error text,
    finished_at timestamptz
);

create index jobs_to_run on jobs (due_at) where state = 'queued';
create index jobs_on_lease on jobs (due_at) where state = 'running';
create index jobs_to_announce on jobs (due_at) where finished_at is not null and due_at is not null;

-- The effect of a job. It is written in the transaction that marks the job as done.
create table charges (
    job_id bigint not null,
    rounds integer not null,
    charged_at timestamptz not null default now()
);
