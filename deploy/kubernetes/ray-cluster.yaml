apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: groundmill
  annotations:
    # KubeRay then leaves each command alone, and puts its own `ray start` in KUBERAY_GEN_RAY_START_CMD.
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: "2.61.0"
  # groundmill sizes its pools from the nodes that are present, and so never asks for more.
  enableInTreeAutoscaling: false
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      include-dashboard: "false"
      num-gpus: "0"
    template:
      spec:
        automountServiceAccountToken: false
        securityContext: &pod-security
          runAsNonRoot: true
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          # Also runs Prefect's process worker, and so every flow.
          - name: ray-head
            image: groundmill
            command: [tini, --, bash, -c]
            args: ['ulimit -n 65536; eval "exec start-head $KUBERAY_GEN_RAY_START_CMD"']
            env:
              - {name: PREFECT_API_URL, value: "http://prefect-server.prefect:4200/api"}
              - name: PREFECT_API_AUTH_STRING
                valueFrom:
                  secretKeyRef: {name: groundmill, key: prefect-auth-string}
              - {name: WAIT_FOR_GPUS, value: "8"}
              - {name: RAY_AUTH_MODE, value: token}
              - &ray-token
                name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: groundmill, key: ray-auth-token}
              - &hub-cache {name: HF_HOME, value: /workspace/.cache/huggingface}
            envFrom: &credentials
              - secretRef: {name: groundmill-credentials, optional: true}  # HF_TOKEN, AWS_* and API keys
            ports:
              - {name: gcs-server, containerPort: 6379}
            # KubeRay's own probes ask Ray's dashboard, which the image does not hold.
            readinessProbe:
              tcpSocket: {port: 6379}
            livenessProbe:
              tcpSocket: {port: 6379}
              initialDelaySeconds: 120
              failureThreshold: 12
            resources:
              requests: {cpu: "8", memory: 32Gi}
              limits: {cpu: "8", memory: 32Gi}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts: &mounts
              - {name: workspace, mountPath: /workspace}
              - {name: cache, mountPath: /home/groundmill/.cache}
        volumes: &volumes
          - name: workspace
            persistentVolumeClaim: {claimName: groundmill-workspace}
          - name: cache
            emptyDir: {}
  workerGroupSpecs:
    # One pod with 8 GPUs of 80 GB. Between pods, training's traffic would take the pod network instead of NVLink.
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams:
        node-manager-port: "6380"
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: groundmill
              command: [tini, --, bash, -c]
              args: ['ulimit -n 65536; eval "exec $KUBERAY_GEN_RAY_START_CMD"']
              # Under `env`, because the container in which KubeRay waits for the head gets no `envFrom`.
              env:
                - {name: RAY_AUTH_MODE, value: token}
                - *ray-token
                - *hub-cache
              envFrom: *credentials
              readinessProbe:
                tcpSocket: {port: 6380}
              livenessProbe:
                tcpSocket: {port: 6380}
                initialDelaySeconds: 120
                failureThreshold: 12
              resources:
                requests: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
                limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
