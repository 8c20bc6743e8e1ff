#!/bin/bash
#SBATCH --job-name=hopweave-probe
#SBATCH --nodelist=@NODES@
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=@MINUTES@
#
# Runs the rounds of a probe with ib_write_bw, into the folder results beside this file.
#   sbatch probe.sbatch         the planned rounds
#   sbatch probe.sbatch next    the rounds that hopweave probe judge has asked for
# The nodes must share this folder. If it has moved, submit from inside it.
# IB_WRITE_BW names the program, and IB_WRITE_BW_OPTIONS adds to its options.
set -u
folder=@FOLDER@
sl=@SL@
seconds=@SECONDS@
# How long a client waits for its server, in seconds.
patience=20
[ ! -f runs.tsv ] || [ ! -f probe.sbatch ] || folder=$PWD
cd "$folder" || exit 2
addresses=nodes-$SLURM_JOB_ID.txt

# benchmark GUID DEVICE PORT TCP_PORT [SERVER]
# A description need not name the device, so the port's GUID decides where the kernel shows it.
benchmark() {
    local guid=${1#0x} device=$2 port=$3 devices=${IB_SYSFS:-/sys/class/infiniband}
    local file gid numa bind=() options
    for file in "$devices"/*/ports/*/gids/0; do
        read -r gid 2>/dev/null <"$file" || continue
        gid=${gid//:/}
        if [ "${gid:16}" = "$guid" ]; then
            IFS=/ read -r device _ port _ <<<"${file#"$devices"/}"
        fi
    done
    # Memory on another socket would make a sound adapter look slow.
    numa=$(cat "$devices/$device/device/numa_node" 2>/dev/null)
    if [ "${numa:--1}" -ge 0 ] && numactl --cpunodebind="$numa" true 2>/dev/null; then
        bind=(numactl --cpunodebind="$numa")
    fi
    read -ra options <<<"${IB_WRITE_BW_OPTIONS:-}"
    [ "$device" = - ] || options+=(-d "$device")
    timeout $((seconds + 2 * patience)) "${bind[@]}" "${IB_WRITE_BW:-ib_write_bw}" \
        -i "$port" -p "$4" -S "$sl" -s 1048576 -q 4 -D "$seconds" -F --report_gbits \
        "${options[@]}" "${@:5}" </dev/null 2>&1
}

# The client does not wait for a server that is still starting, so it is started again.
client() {
    local output last=$((SECONDS + patience))
    while output=$(benchmark "$@"); [[ $output == *"Couldn't connect"* ]] && ((SECONDS < last)); do
        sleep 0.5
    done
    printf '%s\n' "$output"
}

# This node's part of one round. A pair with a node outside the job is left out.
run_round() {
    local list=$1 round=$2 node=$SLURMD_NODENAME scratch count=0
    local from from_guid from_device from_port to to_guid to_device to_port tcp address
    scratch=$(mktemp -d) || exit 2
    while read -r _ from from_guid from_device from_port to to_guid to_device to_port tcp address; do
        if [ "$to" = "$node" ]; then
            benchmark "$to_guid" "$to_device" "$to_port" "$tcp" >"$scratch/server-$tcp" ||
                echo "round $round: the server on $to $to_device failed: $(tail -n 1 "$scratch/server-$tcp")" &
        fi
        if [ "$from" = "$node" ]; then
            count=$((count + 1))
            {
                echo "# hopweave probe: round $round from $from_guid to $to_guid"
                client "$from_guid" "$from_device" "$from_port" "$tcp" "$address"
            } >"$scratch/run-$count" &
        fi
    done < <(awk -v round="$round" -v node="$node" '
        NR == FNR { address[$1] = $2; next }
        $1 == round && ($2 == node || $6 == node) && $2 in address && $6 in address {
            print $0, address[$6]
        }' "$addresses" "$list")
    wait
    ((count == 0)) || cat "$scratch"/run-* >>"results/$SLURM_JOB_ID-$node.log"
    rm -r "$scratch"
}

case ${1:-} in
round) run_round "$2" "$3"; exit ;;
next) list=next-runs.tsv ;;
'') list=runs.tsv ;;
*) echo "give no argument, or next" >&2; exit 2 ;;
esac
[ -f "$list" ] || { echo "$folder has no $list" >&2; exit 2; }
mkdir -p results || exit 2
trap 'rm -f "$addresses"' EXIT
sinfo --all --Node --noheader --nodes="$SLURM_JOB_NODELIST" --format='%N %o' >"$addresses" || exit 2
for round in $(cut -f 1 "$list" | uniq); do
    echo "round $round"
    srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=0 \
        --wait=0 bash probe.sbatch round "$list" "$round"
done
echo "Now run: hopweave probe judge $folder"
