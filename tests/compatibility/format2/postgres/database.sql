SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.daily_early_stops (
    day text NOT NULL,
    model text NOT NULL,
    key text NOT NULL,
    requests bigint NOT NULL,
    stopped bigint NOT NULL,
    probe_tokens bigint NOT NULL,
    holdouts bigint NOT NULL,
    samples bigint NOT NULL,
    saved bigint NOT NULL,
    compared bigint NOT NULL,
    changed bigint NOT NULL,
    saved_squares double precision NOT NULL
);
CREATE TABLE public.daily_endings (
    day text NOT NULL,
    model text NOT NULL,
    key text NOT NULL,
    ended text NOT NULL,
    requests bigint NOT NULL
);
CREATE TABLE public.daily_lengths (
    day text NOT NULL,
    model text NOT NULL,
    key text NOT NULL,
    up_to bigint NOT NULL,
    requests bigint NOT NULL
);
CREATE TABLE public.daily_outcomes (
    day text NOT NULL,
    model text NOT NULL,
    key text NOT NULL,
    outcome text NOT NULL,
    status bigint NOT NULL,
    error text NOT NULL,
    requests bigint NOT NULL,
    unpriced bigint NOT NULL
);
CREATE TABLE public.daily_usage (
    day text NOT NULL,
    model text NOT NULL,
    key text NOT NULL,
    requests bigint NOT NULL,
    errors bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    answer_tokens bigint NOT NULL,
    cost double precision,
    thinking_cost double precision
);
CREATE TABLE public.keys (
    name text NOT NULL,
    digest text NOT NULL,
    created double precision NOT NULL,
    revoked double precision,
    rules text NOT NULL,
    edited double precision,
    first_digest text,
    old_digest text,
    old_until double precision
);
CREATE TABLE public.ledger (
    "time" double precision NOT NULL,
    id text NOT NULL,
    api text NOT NULL,
    key text NOT NULL,
    requested text NOT NULL,
    model text NOT NULL,
    dialect text NOT NULL,
    outcome text NOT NULL,
    error text NOT NULL,
    stream boolean NOT NULL,
    status bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    billed_prompt_tokens bigint NOT NULL,
    billed_completion_tokens bigint NOT NULL,
    first_token double precision,
    first_answer double precision,
    duration double precision,
    cost double precision,
    thinking_cost double precision,
    count text,
    thinking_ended text,
    traceparent text,
    text text,
    adapted text DEFAULT ''::text NOT NULL,
    repaired text DEFAULT ''::text NOT NULL,
    early_stop text DEFAULT ''::text NOT NULL,
    probe_tokens bigint DEFAULT 0 NOT NULL,
    saved_tokens bigint DEFAULT 0 NOT NULL,
    answer_changed boolean,
    reply_id text,
    client_request_id text,
    end_user text,
    asked text,
    applied text,
    attempts text
);
CREATE TABLE public.secrets (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.shelves (
    shelf text NOT NULL,
    key bytea NOT NULL,
    used double precision NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE public.spending (
    key text NOT NULL,
    cost double precision NOT NULL
);
COPY public.alembic_version (version_num) FROM stdin;
0006
\.
COPY public.daily_early_stops (day, model, key, requests, stopped, probe_tokens, holdouts, samples, saved, compared, changed, saved_squares) FROM stdin;
2024-12-31	vllm/DeepSeek-R1	ann	1	1	20	0	0	0	0	0	0
\.
COPY public.daily_endings (day, model, key, ended, requests) FROM stdin;
2024-12-31	deepseek/deepseek-v4-pro	ann	model	8
2024-12-31	openrouter/anthropic/claude-sonnet-4.5	ann	model	4
2024-12-31	deepseek/deepseek-v4-pro	spent	model	1
2024-12-31	vllm/DeepSeek-R1	ann	settled	1
2024-12-31	deepseek/deepseek-v4-pro	gone	model	1
2024-12-31	deepseek/deepseek-v4-pro	indebted	model	1
\.
COPY public.daily_lengths (day, model, key, up_to, requests) FROM stdin;
2024-12-31	deepseek/deepseek-v4-pro	ann	4	8
2024-12-31	openrouter/anthropic/claude-sonnet-4.5	ann	4	4
2024-12-31	deepseek/deepseek-v4-pro	spent	4	1
2024-12-31	vllm/DeepSeek-R1	ann	128	1
2024-12-31	deepseek/deepseek-v4-pro	gone	4	1
2024-12-31	deepseek/deepseek-v4-pro	indebted	4	1
\.
COPY public.daily_outcomes (day, model, key, outcome, status, error, requests, unpriced) FROM stdin;
2024-12-31		ann	refused	404	invalid_request_error	1	0
2024-12-31	deepseek/deepseek-v4-pro	ann	ok	200		8	0
2024-12-31	openrouter/anthropic/claude-sonnet-4.5	ann	ok	200		4	4
2024-12-31	deepseek/deepseek-v4-pro	ann	refused	400	refused	1	0
2024-12-31	deepseek/deepseek-v4-pro	spent	ok	200		1	0
2024-12-31	vllm/DeepSeek-R1	ann	ok	200		1	1
2024-12-31	deepseek/deepseek-v4-pro	gone	ok	200		1	0
2024-12-31	deepseek/deepseek-v4-pro	indebted	ok	200		1	0
\.
COPY public.daily_usage (day, model, key, requests, errors, prompt_tokens, reasoning_tokens, answer_tokens, cost, thinking_cost) FROM stdin;
2024-12-31		ann	1	1	0	0	0	\N	\N
2024-12-31	openrouter/anthropic/claude-sonnet-4.5	ann	4	0	40	16	12	\N	\N
2024-12-31	deepseek/deepseek-v4-pro	ann	9	1	80	32	24	0.000192	6.4e-05
2024-12-31	deepseek/deepseek-v4-pro	spent	1	0	10	4	3	2.4e-05	8e-06
2024-12-31	vllm/DeepSeek-R1	ann	1	0	5	80	1	\N	\N
2024-12-31	deepseek/deepseek-v4-pro	gone	1	0	10	4	3	2.4e-05	8e-06
2024-12-31	deepseek/deepseek-v4-pro	indebted	1	0	100000000	4	3	100.000014	8e-06
\.
COPY public.keys (name, digest, created, revoked, rules, edited, first_digest, old_digest, old_until) FROM stdin;
boss	d5ba543e295db4fef1e974a88a0eab3d706ef585169755aa6709d1e667b832ae	1735665384.96978	\N	{"models":null,"requests_per_minute":null,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":true,"read_only":false}	\N	\N	\N	\N
narrow	f35431bbbfbc7aacf5081adcc4cb81c2a298108ceb3afe9e6b17ee4f90f596ee	1735665385.6635654	\N	{"models":["deepseek/*","vllm/*"],"requests_per_minute":null,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":50,"budget":null,"early_stop":null,"thinking_as":"inline","expires":null,"admin":false,"read_only":false}	\N	\N	\N	\N
paced	8a1e2569f54853a819cd89bfae51e15a4e34053836f150b3a94158580c88450e	1735665386.284686	\N	{"models":null,"requests_per_minute":1,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":false,"read_only":false}	\N	\N	\N	\N
indebted	5cb68b0fd82db0540c90befea707bc37072a784bf8c47d995fb3c0ed0406d88b	1735665386.9640386	\N	{"models":null,"requests_per_minute":null,"tokens_per_minute":1,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":false,"read_only":false}	\N	\N	\N	\N
spent	8390675669257faf6c80cc19c31c7cadb5ac714ebb7520bbab7b7d5dd3bfb3ea	1735665387.792899	\N	{"models":null,"requests_per_minute":null,"tokens_per_minute":null,"max_spend":0.00001,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":false,"read_only":false}	\N	\N	\N	\N
viewer	13e860d2327fd597d91424d16256ba790f38a73fb3a91a957796852a7d16fcd0	1735665389.3240693	\N	{"models":null,"requests_per_minute":null,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":true,"read_only":true}	\N	\N	\N	\N
gone	4d7094c5c2ef395bf29c187c556afc1d6fbf30842c3c4559e8b4348a300bef7f	1735665388.4768598	1735665397.058071	{"models":null,"requests_per_minute":null,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":false,"read_only":false}	\N	\N	\N	\N
dated	e8f8887efae661f7fdabcc8677e90421f0e5b95e6efd6113365ac73f4537c267	1735665390.1054583	\N	{"models":null,"requests_per_minute":600,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":5.0,"max_monthly_spend":50.0,"max_budget":null,"budget":70,"early_stop":false,"thinking_as":null,"expires":7258118400.0,"admin":false,"read_only":false}	1735665397.5795386	\N	\N	\N
ann	8d74fc8d03a9f58b94be3b8842c7c801e08e7a9197959334a2c74f8b2566a55b	1735665384.1912255	\N	{"models":null,"requests_per_minute":null,"tokens_per_minute":null,"max_spend":null,"max_daily_spend":null,"max_monthly_spend":null,"max_budget":null,"budget":null,"early_stop":null,"thinking_as":null,"expires":null,"admin":false,"read_only":false}	\N	bc5bc0c71207337f9659a4a3c79cd041440b3c196a3a05cd72829c08381c17ab	bc5bc0c71207337f9659a4a3c79cd041440b3c196a3a05cd72829c08381c17ab	7258118400
\.
COPY public.ledger ("time", id, api, key, requested, model, dialect, outcome, error, stream, status, prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens, billed_prompt_tokens, billed_completion_tokens, first_token, first_answer, duration, cost, thinking_cost, count, thinking_ended, traceparent, text, adapted, repaired, early_stop, probe_tokens, saved_tokens, answer_changed, reply_id, client_request_id, end_user, asked, applied, attempts) FROM stdin;
1735665394.9482765	req_677426f25bcdfa625faeebcd	chat	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.2621176242828369	0.26212334632873535	0.26279687881469727	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1,"tools":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.021,"seconds":0.241}]
1735665395.225037	req_677426f3e2f86bbee12538f7	chat	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.09454083442687988	0.0945577621459961	0.10386013984680176	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":3,"tools":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.07,"seconds":0.024}]
1735665395.3371208	req_677426f391f7b222017e7aa5	chat	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.020386934280395508	0.02039170265197754	0.02090764045715332	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":5,"tools":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.004,"seconds":0.016}]
1735665395.365988	req_677426f32d0df851e9aecf44	chat	ann	openrouter/anthropic/claude-sonnet-4.5	openrouter/anthropic/claude-sonnet-4.5	openrouter	ok		f	200	10	0	7	4	10	7	0.03392624855041504	0.03393197059631348	0.0343015193939209	\N	\N	upstream	model	\N	{"messages":[{"role":"user","content":"Hello"}],"choices":[{"thinking":"A signed turn.","answer":"","calls":[{"type":"function","function":{"name":"stock","arguments":"{\\"item\\": \\"tea\\"}"},"index":0,"id":"toolu_01Ab3Cd5Ef7Gh9Jk"}]}]}				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1,"tools":1}	{}	[{"replica":"127.0.0.1:46137","start":0.012,"seconds":0.022}]
1735665395.406562	req_677426f3b095157e24d96b68	ollama	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.03316235542297363	0.033177852630615234	0.042090654373168945	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	\N	\N	\N	{"messages":1,"tools":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.006,"seconds":0.027}]
1735665395.4658387	req_677426f388adebdf884e4fee	responses	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.01183319091796875	0.011835813522338867	0.020044803619384766	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	resp_998aa01ecdcc28a2eebbc83964afb3df	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.001,"seconds":0.01}]
1735665395.503631	req_677426f39b7e73966e220934	responses	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.03911185264587402	0.039114952087402344	0.046781063079833984	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	resp_2c044d23ef14a5a96035f763ee7c05e2	\N	\N	{"messages":3}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.025,"seconds":0.014}]
1735665395.5576255	req_677426f3b52be01975c37412	responses	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.01713252067565918	0.0171353816986084	0.024555683135986328	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	resp_4286710c1499ec614fafea2699a3a71d	\N	\N	{"messages":5}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.009,"seconds":0.008}]
1735665395.6180706	req_677426f3a5ff5d913255439e	responses	ann	openrouter/anthropic/claude-sonnet-4.5	openrouter/anthropic/claude-sonnet-4.5	openrouter	ok		f	200	10	0	7	4	10	7	0.012475252151489258	0.012477636337280273	0.1002810001373291	\N	\N	upstream	model	\N	{"messages":[{"role":"user","content":"Hello"}],"choices":[{"thinking":"Sealed.","answer":"Yes","calls":[]}]}				0	0	\N	resp_2f55f108cc1cea6def2d107dfc783ad2	\N	\N	{"messages":1}	{}	[{"replica":"127.0.0.1:46137","start":0.0,"seconds":0.1}]
1735665395.725977	req_677426f304646cc1cfd110a6	messages	ann	openrouter/anthropic/claude-sonnet-4.5	openrouter/anthropic/claude-sonnet-4.5	openrouter	ok		f	200	10	0	7	4	10	7	0.0064694881439208984	0.0064716339111328125	0.006879329681396484	\N	\N	upstream	model	\N	{"messages":[{"role":"user","content":"Hello"}],"choices":[{"thinking":"Sealed.","answer":"Yes","calls":[]}]}				0	0	\N	msg_bb7dfb55684985d6340b5013df0e3e3e	\N	\N	{"messages":1,"max_tokens":2048,"enabled":true,"budget":1024}	{"thinks":true,"limit":1024,"limit_is":"budget","native":true}	[{"replica":"127.0.0.1:46137","start":0.0,"seconds":0.006}]
1735665395.7420075	req_677426f307c63a319f681b93	messages	ann	openrouter/anthropic/claude-sonnet-4.5	openrouter/anthropic/claude-sonnet-4.5	openrouter	ok		f	200	10	0	7	4	10	7	0.008575201034545898	0.008577108383178711	0.008898735046386719	\N	\N	upstream	model	\N	{"messages":[{"role":"user","content":"Hello"}],"choices":[{"thinking":"Sealed.","answer":"Yes","calls":[]}]}				0	0	\N	msg_791625b4406c6f33213bf8e19c37ceb2	\N	\N	{"messages":1,"max_tokens":2048,"enabled":true,"budget":1024}	{"thinks":true,"limit":1024,"limit_is":"budget","native":true}	[{"replica":"127.0.0.1:46137","start":0.0,"seconds":0.008}]
1735665395.7610145	req_677426f3ac5f0102ce8beb81	chat	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		t	200	10	0	7	4	10	7	0.008140087127685547	0.008142232894897461	0.008642435073852539	2.4e-05	8e-06	upstream	model	00-11111111111111111111111111111111-2222222222222222-01	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.0,"seconds":0.008}]
1735665395.781313	req_677426f33fa664fcf9eba032	chat	ann	nowhere/model			error	invalid_request_error	f	404	0	0	0	0	0	0	\N	\N	0.012276411056518555	\N	\N	\N	\N	\N	\N				0	0	\N	\N	\N	\N	\N	\N	\N
1735665395.8050108	req_677426f3b5a4e84e817d69b8	chat	ann	vllm/DeepSeek-R1	vllm/DeepSeek-R1	vllm	ok		f	200	5	0	81	80	28	83	0.026285409927368164	0.25396132469177246	0.2560694217681885	\N	\N	token_ids	settled	\N	\N			on	20	0	\N	chatcmpl-0123456789abcdef	mine	eve	{"messages":1,"early_stop":true}	{"format":"deepseek_r1","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.012,"seconds":0.239,"outcome":"cut"},{"replica":"127.0.0.1:46137","purpose":"answer","start":0.251,"seconds":0.004}]
1735665396.0654933	req_677426f4a198db9f67759031	chat	ann	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	error	refused	f	400	0	0	0	0	0	0	\N	\N	0.002605438232421875	0	0	\N	\N	\N	\N				0	0	\N	\N	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.0,"seconds":0.001,"outcome":"error","status":400,"error":"refused"}]
1735665396.0737617	req_677426f43b5dc50a7a8aac01	chat	spent	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.0076465606689453125	0.007647991180419922	0.007878780364990234	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.004,"seconds":0.003}]
1735665396.0840547	req_677426f4fda4d9eb8665047f	chat	gone	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	10	0	7	4	10	7	0.03365683555603027	0.03365969657897949	0.03403782844543457	2.4e-05	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.017,"seconds":0.016}]
1735665396.1217916	req_677426f4164ec8b642b8c0bf	chat	indebted	deepseek/deepseek-v4-pro	deepseek/deepseek-v4-pro	deepseek	ok		f	200	100000000	0	7	4	100000000	7	0.01311039924621582	0.013113260269165039	0.013419628143310547	100.000014	8e-06	upstream	model	\N	\N				0	0	\N	chatcmpl-0123456789abcdef	\N	\N	{"messages":1}	{"format":"deepseek_v4","thinks":true}	[{"replica":"127.0.0.1:46137","start":0.011,"seconds":0.002}]
\.
COPY public.secrets (name, value) FROM stdin;
seal	a0ede3365e8402d1a3c5043ef96276f6ceb2b0c5b934174cb00bb74ae83855f8
\.
COPY public.shelves (shelf, key, used, value) FROM stdin;
thinking	\\x8684aa621bde5ea2a3f63d910d7fa1efde87e7ad7fe989feb5e5a9790c48d1de	1735665395.1953049	\\x7b2274657874223a22412072616e646f6d2069642e222c226f726967696e223a22646565707365656b227d
thinking	\\x23470e74100858f43d54d3d82b13632611b7844dcb8d32fbb54304fe489e3254	1735665395.3103247	\\x7b2274657874223a2245696e205ac3a4686c65722c20e8aea1e695b0e599a82e222c226f726967696e223a22646565707365656b227d
thinking	\\xeaa0f7e3325afd6e23282ad2e5cacde79d2c36ba23ef0cd45d992f4334bd80f8	1735665395.3507493	\\x7b2274657874223a224e6f2063616c6c2e222c226f726967696e223a22646565707365656b227d
thinking	\\xa2b3ff9b0da933769d1b274fc21ca2c3d96259e605323ff4b8b1bb17db603092	1735665395.3982599	\\x7b2274657874223a2241207369676e6564207475726e2e222c2264657461696c73223a5b7b2274797065223a22726561736f6e696e672e74657874222c2274657874223a2241207369676e6564207475726e2e222c22666f726d6174223a22616e7468726f7069632d636c617564652d7631222c22696e646578223a302c227369676e6174757265223a225369676e65643a2041207369676e6564207475726e2e227d5d2c226f726967696e223a226f70656e726f75746572227d
thinking	\\x1d41b32ed929189e0ea54b02f9d66157f9e1287a2dc97036ded5170814bd7ce2	1735665395.4220457	\\x7b2274657874223a224e6f2069642e222c226f726967696e223a22646565707365656b227d
responses	\\xab394b91c6f4680bd755bde1170352cd3a7b4f367b9be4cfe9b50c5d73150c4d	1735665395.478208	\\x7b2276657273696f6e223a312c2270726576696f7573223a6e756c6c2c22696e707574223a5b7b22726f6c65223a2275736572222c22636f6e74656e74223a225175657374696f6e20312e222c226964223a226974656d5f3237363239356439323535313236356236386166643337343339653062376463227d5d2c226f7574707574223a5b7b226964223a2272735f39393861613031656364636332386132656562626338333936346166623364665f30222c22737461747573223a22636f6d706c65746564222c2274797065223a22726561736f6e696e67222c2273756d6d617279223a5b5d2c22636f6e74656e74223a5b7b2274797065223a22726561736f6e696e675f74657874222c2274657874223a2254686f7567687420312e227d5d7d2c7b226964223a226d73675f39393861613031656364636332386132656562626338333936346166623364665f31222c22737461747573223a22636f6d706c65746564222c2274797065223a226d657373616765222c22726f6c65223a22617373697374616e74222c22636f6e74656e74223a5b7b2274797065223a226f75747075745f74657874222c2274657874223a22416e7377657220312e222c22616e6e6f746174696f6e73223a5b5d2c226c6f6770726f6273223a5b5d7d5d7d5d2c2272657374223a7b226964223a22726573705f3939386161303165636463633238613265656262633833393634616662336466222c226f626a656374223a22726573706f6e7365222c22637265617465645f6174223a313733353636353339352c22737461747573223a22636f6d706c65746564222c22636f6d706c657465645f6174223a313733353636353339352c226572726f72223a6e756c6c2c22696e636f6d706c6574655f64657461696c73223a6e756c6c2c227573616765223a7b22696e7075745f746f6b656e73223a31302c22696e7075745f746f6b656e735f64657461696c73223a7b226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a307d2c226f75747075745f746f6b656e73223a372c226f75747075745f746f6b656e735f64657461696c73223a7b22726561736f6e696e675f746f6b656e73223a347d2c22746f74616c5f746f6b656e73223a31377d2c226f7574707574223a6e756c6c2c226d6f64656c223a22646565707365656b2f646565707365656b2d76342d70726f222c22696e737472756374696f6e73223a6e756c6c2c2270726576696f75735f726573706f6e73655f6964223a6e756c6c2c227361666574795f6964656e746966696572223a6e756c6c2c2270726f6d70745f63616368655f6b6579223a6e756c6c2c2274656d7065726174757265223a312e302c22746f705f70223a312e302c2270726573656e63655f70656e616c7479223a302e302c226672657175656e63795f70656e616c7479223a302e302c22726561736f6e696e67223a7b226566666f7274223a6e756c6c2c2273756d6d617279223a6e756c6c7d2c2274657874223a7b22666f726d6174223a7b2274797065223a2274657874227d7d2c22746f6f6c73223a5b5d2c22746f6f6c5f63686f696365223a226175746f222c22706172616c6c656c5f746f6f6c5f63616c6c73223a747275652c226d61785f6f75747075745f746f6b656e73223a6e756c6c2c226d65746164617461223a7b7d2c2273746f7265223a747275652c226261636b67726f756e64223a66616c73652c226d61785f746f6f6c5f63616c6c73223a6e756c6c2c22736572766963655f74696572223a2264656661756c74222c22746f705f6c6f6770726f6273223a302c227472756e636174696f6e223a2264697361626c6564222c227468696e6b77697265223a7b22636f756e74223a22757073747265616d222c227468696e6b696e675f656e646564223a226d6f64656c222c22636f7374223a302e3030303032347d7d2c226561726c696572223a5b5d7d
responses	\\x333ac5ac06045b2dc374a48326fbcdaaab4ba44e2223841a64d5dccc9c558654	1735665395.5432677	\\x7b2276657273696f6e223a312c2270726576696f7573223a22726573705f3939386161303165636463633238613265656262633833393634616662336466222c22696e707574223a5b7b22726f6c65223a2275736572222c22636f6e74656e74223a225175657374696f6e20322e222c226964223a226974656d5f3036346265353231633133346465663561326562643262313435613535346465227d5d2c226f7574707574223a5b7b226964223a2272735f32633034346432336566313461356139363033356637363365653763303565325f30222c22737461747573223a22636f6d706c65746564222c2274797065223a22726561736f6e696e67222c2273756d6d617279223a5b5d2c22636f6e74656e74223a5b7b2274797065223a22726561736f6e696e675f74657874222c2274657874223a2254686f7567687420322e227d5d7d2c7b226964223a226d73675f32633034346432336566313461356139363033356637363365653763303565325f31222c22737461747573223a22636f6d706c65746564222c2274797065223a226d657373616765222c22726f6c65223a22617373697374616e74222c22636f6e74656e74223a5b7b2274797065223a226f75747075745f74657874222c2274657874223a22416e7377657220322e222c22616e6e6f746174696f6e73223a5b5d2c226c6f6770726f6273223a5b5d7d5d7d5d2c2272657374223a7b226964223a22726573705f3263303434643233656631346135613936303335663736336565376330356532222c226f626a656374223a22726573706f6e7365222c22637265617465645f6174223a313733353636353339352c22737461747573223a22636f6d706c65746564222c22636f6d706c657465645f6174223a313733353636353339352c226572726f72223a6e756c6c2c22696e636f6d706c6574655f64657461696c73223a6e756c6c2c227573616765223a7b22696e7075745f746f6b656e73223a31302c22696e7075745f746f6b656e735f64657461696c73223a7b226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a307d2c226f75747075745f746f6b656e73223a372c226f75747075745f746f6b656e735f64657461696c73223a7b22726561736f6e696e675f746f6b656e73223a347d2c22746f74616c5f746f6b656e73223a31377d2c226f7574707574223a6e756c6c2c226d6f64656c223a22646565707365656b2f646565707365656b2d76342d70726f222c22696e737472756374696f6e73223a6e756c6c2c2270726576696f75735f726573706f6e73655f6964223a22726573705f3939386161303165636463633238613265656262633833393634616662336466222c227361666574795f6964656e746966696572223a6e756c6c2c2270726f6d70745f63616368655f6b6579223a6e756c6c2c2274656d7065726174757265223a312e302c22746f705f70223a312e302c2270726573656e63655f70656e616c7479223a302e302c226672657175656e63795f70656e616c7479223a302e302c22726561736f6e696e67223a7b226566666f7274223a6e756c6c2c2273756d6d617279223a6e756c6c7d2c2274657874223a7b22666f726d6174223a7b2274797065223a2274657874227d7d2c22746f6f6c73223a5b5d2c22746f6f6c5f63686f696365223a226175746f222c22706172616c6c656c5f746f6f6c5f63616c6c73223a747275652c226d61785f6f75747075745f746f6b656e73223a6e756c6c2c226d65746164617461223a7b7d2c2273746f7265223a747275652c226261636b67726f756e64223a66616c73652c226d61785f746f6f6c5f63616c6c73223a6e756c6c2c22736572766963655f74696572223a2264656661756c74222c22746f705f6c6f6770726f6273223a302c227472756e636174696f6e223a2264697361626c6564222c227468696e6b77697265223a7b22636f756e74223a22757073747265616d222c227468696e6b696e675f656e646564223a226d6f64656c222c22636f7374223a302e3030303032347d7d2c226561726c696572223a5b22726573705f3939386161303165636463633238613265656262633833393634616662336466225d7d
responses	\\xa483ccb774f528560e6c7905aa39d1205719d9c98f3f499a31ac04a0f7019477	1735665395.5753112	\\x7b2276657273696f6e223a312c2270726576696f7573223a22726573705f3263303434643233656631346135613936303335663736336565376330356532222c22696e707574223a5b7b22726f6c65223a2275736572222c22636f6e74656e74223a225175657374696f6e20332e222c226964223a226974656d5f3130633839346265666139383535393235396635393035316138643937333865227d5d2c226f7574707574223a5b7b226964223a2272735f34323836373130633134393965633631346661666561323639396133613731645f30222c22737461747573223a22636f6d706c65746564222c2274797065223a22726561736f6e696e67222c2273756d6d617279223a5b5d2c22636f6e74656e74223a5b7b2274797065223a22726561736f6e696e675f74657874222c2274657874223a2254686f7567687420332e227d5d7d2c7b226964223a226d73675f34323836373130633134393965633631346661666561323639396133613731645f31222c22737461747573223a22636f6d706c65746564222c2274797065223a226d657373616765222c22726f6c65223a22617373697374616e74222c22636f6e74656e74223a5b7b2274797065223a226f75747075745f74657874222c2274657874223a22416e7377657220332e222c22616e6e6f746174696f6e73223a5b5d2c226c6f6770726f6273223a5b5d7d5d7d5d2c2272657374223a7b226964223a22726573705f3432383637313063313439396563363134666166656132363939613361373164222c226f626a656374223a22726573706f6e7365222c22637265617465645f6174223a313733353636353339352c22737461747573223a22636f6d706c65746564222c22636f6d706c657465645f6174223a313733353636353339352c226572726f72223a6e756c6c2c22696e636f6d706c6574655f64657461696c73223a6e756c6c2c227573616765223a7b22696e7075745f746f6b656e73223a31302c22696e7075745f746f6b656e735f64657461696c73223a7b226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e73223a307d2c226f75747075745f746f6b656e73223a372c226f75747075745f746f6b656e735f64657461696c73223a7b22726561736f6e696e675f746f6b656e73223a347d2c22746f74616c5f746f6b656e73223a31377d2c226f7574707574223a6e756c6c2c226d6f64656c223a22646565707365656b2f646565707365656b2d76342d70726f222c22696e737472756374696f6e73223a6e756c6c2c2270726576696f75735f726573706f6e73655f6964223a22726573705f3263303434643233656631346135613936303335663736336565376330356532222c227361666574795f6964656e746966696572223a6e756c6c2c2270726f6d70745f63616368655f6b6579223a6e756c6c2c2274656d7065726174757265223a312e302c22746f705f70223a312e302c2270726573656e63655f70656e616c7479223a302e302c226672657175656e63795f70656e616c7479223a302e302c22726561736f6e696e67223a7b226566666f7274223a6e756c6c2c2273756d6d617279223a6e756c6c7d2c2274657874223a7b22666f726d6174223a7b2274797065223a2274657874227d7d2c22746f6f6c73223a5b5d2c22746f6f6c5f63686f696365223a226175746f222c22706172616c6c656c5f746f6f6c5f63616c6c73223a747275652c226d61785f6f75747075745f746f6b656e73223a6e756c6c2c226d65746164617461223a7b7d2c2273746f7265223a747275652c226261636b67726f756e64223a66616c73652c226d61785f746f6f6c5f63616c6c73223a6e756c6c2c22736572766963655f74696572223a2264656661756c74222c22746f705f6c6f6770726f6273223a302c227472756e636174696f6e223a2264697361626c6564222c227468696e6b77697265223a7b22636f756e74223a22757073747265616d222c227468696e6b696e675f656e646564223a226d6f64656c222c22636f7374223a302e3030303032347d7d2c226561726c696572223a5b22726573705f3263303434643233656631346135613936303335663736336565376330356532222c22726573705f3939386161303165636463633238613265656262633833393634616662336466225d7d
\.
COPY public.spending (key, cost) FROM stdin;
ann	0.000192
spent	2.4e-05
gone	2.4e-05
indebted	100.000014
\.
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.daily_early_stops
    ADD CONSTRAINT daily_early_stops_pkey PRIMARY KEY (day, model, key);
ALTER TABLE ONLY public.daily_endings
    ADD CONSTRAINT daily_endings_pkey PRIMARY KEY (day, model, key, ended);
ALTER TABLE ONLY public.daily_lengths
    ADD CONSTRAINT daily_lengths_pkey PRIMARY KEY (day, model, key, up_to);
ALTER TABLE ONLY public.daily_outcomes
    ADD CONSTRAINT daily_outcomes_pkey PRIMARY KEY (day, model, key, outcome, status, error);
ALTER TABLE ONLY public.daily_usage
    ADD CONSTRAINT daily_usage_pkey PRIMARY KEY (day, model, key);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY ("time", id);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.shelves
    ADD CONSTRAINT shelves_pkey PRIMARY KEY (shelf, key);
ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (key);
CREATE INDEX ledger_by_client_request_id ON public.ledger USING btree (client_request_id, "time") WHERE (client_request_id IS NOT NULL);
CREATE INDEX ledger_by_id ON public.ledger USING btree (id);
CREATE INDEX ledger_by_key ON public.ledger USING btree (key, "time");
CREATE INDEX ledger_by_reply_id ON public.ledger USING btree (reply_id, "time") WHERE (reply_id IS NOT NULL);
