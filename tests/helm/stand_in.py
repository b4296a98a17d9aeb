"""`aws`, `eksctl` and `docker` for bench/eks: only the calls that it makes, with their real options.

Usage: stand_in.py FOLDER PROGRAM ARGUMENT...

The account is the files in FOLDER: `cluster`, `repository` and `image` exist or don't, and `nodes`
holds the workers' desired size. `calls` logs each call, and `misuse` each that is not in CALLS.
A scale to zero waits while `hold` exists, and is refused while `busy` or `broken` does.
"""

import os
import signal
import sys
import time

FOLDER, *WORDS = sys.argv[1:]
REGISTRY = "registry.invalid"
NAME, REGION = "sinkd-bench", ["--region", "us-west-2"]
GROUP = [*REGION, "--cluster-name", NAME, "--nodegroup-name", "workers"]
ANY = None


def path(name: str) -> str:
    return os.path.join(FOLDER, name)


def has(name: str) -> bool:
    return os.path.exists(path(name))


def read(name: str) -> str:
    with open(path(name)) as file:
        return file.read()


def write(name: str, text: str = "") -> None:
    with open(path(name) + ".new", "w") as file:
        file.write(text)
    os.replace(path(name) + ".new", path(name))


def log(name: str) -> None:
    with open(path(name), "a") as file:
        print(*WORDS, file=file)


def require(name: str, error: str) -> None:
    if not has(name):
        sys.exit(f"An error occurred ({error})")


def of_cluster(answer: str) -> str:
    require("cluster", "ResourceNotFoundException")
    return answer


def update_kubeconfig(target: str) -> None:
    write(target, of_cluster(read("kubeconfig").replace('"test"', f'"{NAME}"')))


def create_cluster(config: str) -> None:
    assert not has("cluster") and "kind: ClusterConfig" in read(config)
    write("cluster")
    write("nodes", "0")


def scale(nodes: str) -> None:
    assert 0 <= int(nodes) <= 15
    if nodes == "0":
        # As a program that sets its own handlers would.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        while has("hold"):
            time.sleep(0.02)
        if has("busy") or has("broken"):
            sys.exit("Error: failed to scale nodegroup")
    write("nodes", of_cluster(nodes))


def wait_until_active() -> None:
    if has("busy"):
        os.remove(path("busy"))


def describe_repository() -> str:
    require("repository", "RepositoryNotFoundException")
    return f"{REGISTRY}/{NAME}"


def create_repository() -> str:
    assert not has("repository")
    write("repository")
    return describe_repository()


def delete_repository() -> None:
    describe_repository()
    os.remove(path("repository"))


def describe_image() -> str:
    require("image", "ImageNotFoundException")
    return "sha256:" + "0" * 64


def log_in() -> None:
    assert sys.stdin.read() == "ecr-password\n"
    write("login")


def build(context: str) -> None:
    assert has("login") and has("repository") and os.path.exists(os.path.join(context, "Dockerfile"))
    write("image")


def query(expression: str) -> list[str]:
    return ["--query", expression, "--output", "text"]


NAT_FILTER = ["--filter", "Name=vpc-id,Values=vpc-1", "Name=state,Values=available"]
STACK = f"eksctl-{NAME}-cluster"
# Each ANY becomes an argument of the answer.
CALLS = [
    ("aws eks describe-cluster", [*REGION, "--name", NAME, *query("cluster.status")], lambda: of_cluster("ACTIVE")),
    (
        "aws eks describe-cluster",
        [*REGION, "--name", NAME, *query("cluster.resourcesVpcConfig.vpcId")],
        lambda: of_cluster("vpc-1"),
    ),
    ("aws eks update-kubeconfig", [*REGION, "--name", NAME, "--kubeconfig", ANY, "--alias", NAME], update_kubeconfig),
    ("aws eks describe-nodegroup", [*GROUP, *query("nodegroup.scalingConfig.desiredSize")], lambda: read("nodes")),
    ("aws eks wait nodegroup-active", GROUP, wait_until_active),
    (
        "aws ec2 describe-nat-gateways",
        [*REGION, *NAT_FILTER, *query("NatGateways[].NatGatewayAddresses[].PublicIp")],
        lambda: "192.0.2.1\t192.0.2.2",
    ),
    (
        "aws cloudformation describe-stacks",
        [*REGION, "--stack-name", STACK],
        lambda: require("cluster", f"ValidationError: Stack with id {STACK} does not exist"),
    ),
    (
        "aws ecr describe-repositories",
        [*REGION, "--repository-names", NAME, *query("repositories[0].repositoryUri")],
        describe_repository,
    ),
    ("aws ecr create-repository", [*REGION, "--repository-name", NAME, *query("repository.repositoryUri")], create_repository),
    ("aws ecr delete-repository", [*REGION, "--repository-name", NAME, "--force"], delete_repository),
    (
        "aws ecr describe-images",
        [*REGION, "--repository-name", NAME, "--image-ids", "imageTag=bench", *query("imageDetails[0].imageDigest")],
        describe_image,
    ),
    ("aws ecr get-login-password", REGION, lambda: "ecr-password"),
    ("eksctl create cluster", ["--config-file", ANY, "--write-kubeconfig=false"], create_cluster),
    ("eksctl create nodegroup", ["--config-file", ANY], lambda _: require("cluster", "ResourceNotFoundException")),
    ("eksctl scale nodegroup", [*REGION, "--cluster", NAME, "--name", "workers", "--nodes", ANY], scale),
    (
        "eksctl delete cluster",
        [*REGION, "--name", NAME, "--disable-nodegroup-eviction", "--force", "--wait"],
        lambda: None if has("broken") else os.remove(path("cluster")),
    ),
    ("docker login", ["--username", "AWS", "--password-stdin", REGISTRY], log_in),
    ("docker buildx build", ["--platform", "linux/arm64", "--tag", f"{REGISTRY}/{NAME}:bench", "--push", ANY], build),
]

log("calls")
for command, options, answer in CALLS:
    pairs = list(zip([*command.split(), *options], WORDS, strict=False))
    if len(WORDS) == len(command.split()) + len(options) and all(wanted in (ANY, word) for wanted, word in pairs):
        if output := answer(*(word for wanted, word in pairs if wanted is ANY)):
            print(output)
        sys.exit()
log("misuse")
sys.exit(f"unknown call: {WORDS}")
