#!/usr/bin/env bash
# Usage: one_node_slurm.sh STATE_FOLDER COMMAND...
# Runs COMMAND beside a one-node SLURM. Start it as root in new network, mount, UTS and PID
# namespaces, so that the daemons reach nothing else and end with it.
set -euo pipefail
state=$1
shift
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo ignores an interface that has only 127.0.0.1
mkdir -p /run/munge /etc/slurm "$state"/{control,node}
mount -t tmpfs -o mode=755 none /run/munge
mount -t tmpfs none /etc/slurm
cat >/etc/slurm/slurm.conf <<CONFIG
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/control
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/control.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/control.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
CONFIG
mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --log-file "$state/munge.log" --seed-file "$state/seed"
slurmctld
slurmd
for _ in $(seq 100); do
    [ "$(sinfo --noheader --format %t)" = idle ] && break
    sleep 0.2
done
"$@"
scontrol --oneliner show jobs >"$state/jobs.txt"
