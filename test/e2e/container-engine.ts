import type { Box } from '../support/box.js';

export const ENGINE_SOCKET = '/run/engine.sock';
/** BusyBox alone, and BusyBox with the bash that Hermes needs. */
export const IMAGES = { small: 'localhost/busybox', agent: 'localhost/agent' };

/** Hides a Docker client that the host may have. With no engine started, no container can run in the box. */
export async function withoutDocker(box: Box): Promise<void> {
  await box.root('rm -f /usr/bin/docker /usr/local/bin/docker; : >/etc/subuid; : >/etc/subgid');
  await box.write(
    '.config/containers/containers.conf',
    `[engine]
remote = true
active_service = "box"
[engine.service_destinations.box]
uri = "unix://${ENGINE_SOCKET}"
`,
  );
}

/**
 * Podman as Docker is usually run: a root daemon behind a socket. The box has no cgroup controllers to give away, and
 * overlayfs does not stack on its own.
 */
export async function startEngine(box: Box): Promise<void> {
  await box.root(`cd /etc/containers
    printf '%s\\n' [storage] 'driver="vfs"' 'runroot="/run/containers"' 'graphroot="/var/tmp/containers"' >storage.conf
    printf '%s\\n' [containers] 'cgroups="disabled"' pids_limit=0 default_sysctls=[] default_ulimits=[] >containers.conf
    mkdir -p /tmp/image/bin; cd /tmp/image; cp /bin/busybox bin/
    for applet in $(busybox --list | grep -vx busybox); do ln -s busybox bin/$applet; done
    tar -c . | podman import -q - ${IMAGES.small}
    cp --parents -L /bin/bash $(ldd /bin/bash | grep -o '/[^ ]*') .
    tar -c . | podman import -q - ${IMAGES.agent}
    systemd-run --quiet --unit=engine --socket-property=ListenStream=${ENGINE_SOCKET} \\
      --socket-property=SocketUser=dev podman system service --time=0`);
}
