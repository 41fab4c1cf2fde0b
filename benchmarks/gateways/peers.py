"""The gateways that can be measured, as rows of data."""

import secrets
from dataclasses import dataclass, field, replace

from benchmarks.gateways.apis import APIS
from benchmarks.gateways.workloads import MODEL

KEY = f"sk-{secrets.token_hex(24)}"


@dataclass(frozen=True)
class Peer:
    """How to install and start a server.

    `command`, `env` and `files` may use $bin (its programs), $root (the checkout), $home, $port,
    $spare_port, $user, $group, $upstream (its origin) and $upstream_port. `files` are written to its
    temporary home, where it starts.
    """

    name: str
    command: str
    health: str = "/health"
    model: str = MODEL
    requirements: tuple[str, ...] = ()  # With none, it runs in the benchmark's own environment.
    python: str | None = None  # The version that it needs, if not the benchmark's own.
    conda: bool = False  # The requirements are conda-forge's, not Python packages.
    key_command: str | None = None  # Run before it starts; prints the key that clients send.
    apis: tuple[str, ...] = ("chat",)
    workloads: tuple[str, ...] | None = None  # The only ones that it runs.
    ends_streams: bool = True  # Whether it sends a stream's closing event, such as [DONE].
    slow: bool = False  # By default it is spared the open streams: see `gateways.Plan`.
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    splits_and_counts: bool = False  # Whether it must split inline tags and give the right count.


# Follows https://docs.litellm.ai/docs/proxy/prod, less the database, Redis and alerts.
LITELLM_CONFIG = f"""
model_list:
  - model_name: {MODEL}
    litellm_params:
      model: hosted_vllm/{MODEL}
      api_base: $upstream/v1
      use_chat_completions_api: true
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  disable_error_logs: true
litellm_settings:
  request_timeout: 600
  set_verbose: false
  json_logs: true
"""

NGINX_CONFIG = """
daemon off;
user $user $group;
worker_processes 1;
pid nginx.pid;
events { worker_connections 8192; }
http {
  access_log off;
  client_max_body_size 32m;
  client_body_buffer_size 1m;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;
  upstream engine {
    server 127.0.0.1:$upstream_port;
    keepalive 64;
  }
  server {
    listen 127.0.0.1:$port;
    location / {
      proxy_pass http://engine;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
    }
  }
}
"""

OGX_CONFIG = """
version: 2
distro_name: benchmark
apis: [inference]
providers:
  inference:
    - provider_id: vllm
      provider_type: remote::vllm
      config: {base_url: "$upstream/v1", api_token: unused}
storage:
  backends:
    kv_default: {type: kv_sqlite, db_path: "$home/kv.db"}
    sql_default: {type: sql_sqlite, db_path: "$home/sql.db"}
server:
  host: 127.0.0.1
"""

PY_SPY = Peer("py-spy", "$bin/py-spy", requirements=("py-spy==0.4.4",))

UVICORN = ("uvicorn==0.58.0", "httptools==0.9.0")
# The first of each gives the stack its version.
STACKS = {
    "aiohttp": ("aiohttp==3.14.5",),
    "asgi": (*UVICORN, "aiohttp==3.14.5"),
    "curl": ("pycurl==7.49.1", *UVICORN),
    "starlette": ("starlette==1.11.2", "httpx==0.29.0", *UVICORN),
}

UPSTREAM = Peer("upstream", "$bin/python -m benchmarks.gateways.upstream $port", env={"PYTHONPATH": "$root"})

THINKWIRE = Peer(
    "thinkwire",
    "$bin/python -m thinkwire serve --upstream vllm=$upstream/v1 --port $port"
    " --upstream llamacpp=$upstream/v1 --upstream ollama=$upstream/v1",
    health="/v1/health",
    model=f"vllm/{MODEL}",
    key_command="$bin/python -m thinkwire keys create benchmark",
    apis=tuple(APIS),
    splits_and_counts=True,
)
UNBATCHED = replace(
    THINKWIRE,
    name="unbatched",
    command=f"{THINKWIRE.command} --config unbatched.toml",
    files={"unbatched.toml": "stream_interval = 0"},
    workloads=("paced",),
)

PEERS = {
    peer.name: peer
    for peer in (
        THINKWIRE,
        UNBATCHED,
        Peer(
            "litellm",
            "$bin/litellm --config config.yaml --host 127.0.0.1 --port $port --num_workers 1",
            health="/health/readiness",
            requirements=("litellm[proxy]==1.108.22",),
            env={
                "LITELLM_MASTER_KEY": KEY,
                "LITELLM_MODE": "PRODUCTION",
                "LITELLM_LOG": "ERROR",
                "LITELLM_TELEMETRY_DISABLED": "True",
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
                "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
                "LITELLM_LOCAL_BLOG_POSTS": "True",
                "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
                "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
            },
            files={"config.yaml": LITELLM_CONFIG},
            apis=tuple(APIS),
            slow=True,
        ),
        Peer(
            "ogx",
            "$bin/ogx run config.yaml --port $port --insecure",
            health="/v1/health",
            model=f"vllm/{MODEL}",
            # uvicorn uses these two if they are there, and LiteLLM brings them too.
            requirements=("ogx==1.5.0", "uvloop==0.24.0", "httptools==0.9.0"),
            python="3.12",
            env={"OGX_LOGGING": "all=error", "OTEL_SDK_DISABLED": "true"},
            files={"config.yaml": OGX_CONFIG},
            ends_streams=False,
            slow=True,
        ),
        Peer(
            "vllm-router",
            "$bin/vllm-router --host 127.0.0.1 --port $port --worker-urls $upstream --policy round_robin"
            " --prometheus-host 127.0.0.1 --prometheus-port $spare_port --log-level error"
            " --worker-startup-check-interval 1",
            requirements=("vllm-router==0.1.17",),
        ),
        Peer(
            "nginx",
            "$bin/../sbin/nginx -p $home -c nginx.conf -e stderr",
            requirements=("nginx==1.31.1",),
            conda=True,
            files={"nginx.conf": NGINX_CONFIG},
        ),
        *(
            Peer(
                f"bare-{stack}",
                f"$bin/python $root/benchmarks/gateways/stacks.py {stack} $port $upstream",
                requirements=(*libraries, "msgspec==0.23.0", "uvloop==0.24.0"),
            )
            for stack, libraries in STACKS.items()
        ),
    )
}
