#!/bin/sh
# Trains the CNN over TCP on two ranks, each in a network namespace with a host name of its own, and
# checks by the link's counters that the gradients crossed it. Needs root, iproute2 and Open MPI.
#
# Usage: namespaces.sh PYTHON
set -eu
python=$(realpath -s "$1")
rank=$(realpath "$(dirname "$0")/workloads/_cnn_rank.py")
prefix=flowstone-$$
steps=100
folder=$(mktemp -d)
trap 'rm -r "$folder"; ip netns delete $prefix-10.0.0.1; ip netns delete $prefix-10.0.0.2' EXIT
trap 'exit 1' INT TERM

ip netns add $prefix-10.0.0.1
ip netns add $prefix-10.0.0.2
ip -n $prefix-10.0.0.1 link add wire type veth peer name wire netns $prefix-10.0.0.2
for address in 10.0.0.1 10.0.0.2; do
  ip -n $prefix-$address address add $address/24 dev wire
  ip -n $prefix-$address link set wire up
  ip -n $prefix-$address link set lo up
  echo "$address slots=1" >>"$folder/hosts"
done

# Stands in for ssh: enter ADDRESS COMMAND...
cat >"$folder/enter" <<END
#!/bin/sh
address=\$1
shift
exec ip netns exec $prefix-\$address unshare --uts sh -c "hostname host\${address##*.}; \$*"
END
chmod +x "$folder/enter"

# Bound, both ranks would take the first core, each believing that it has a machine to itself.
result=$("$folder/enter" 10.0.0.1 mpiexec --allow-run-as-root -n 2 --hostfile "$folder/hosts" \
  --bind-to none --mca plm_rsh_agent "$folder/enter" --mca pml ob1 --mca btl self,tcp \
  "'$python'" -m flowstone run "'$rank'" together $steps)
echo "$result"
gradients=$((steps * $(echo "$result" | sed 's/.*"bytes": \([0-9]*\).*/\1/')))
for address in 10.0.0.1 10.0.0.2; do
  sent=$("$folder/enter" $address cat /sys/class/net/wire/statistics/tx_bytes)
  echo "$address sent $sent bytes; the timed steps' gradients are $gradients"
  [ "$sent" -ge $gradients ]
done
