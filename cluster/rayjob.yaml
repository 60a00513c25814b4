# One job on a cluster of its own, which ends with it. Needs KubeRay 1.7. See docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedrl-job
data:
  job.yaml: |
    extends: demo
  run.sh: |
    out=s3://my-bucket/runs/$(sha256sum < /job/job.yaml | cut -c 1-12) # so another job gets another run
    fedrl train /job/job.yaml --out "$out" --address auto
    status=$?
    # A later attempt finds the place occupied, and goes on with the run that is there.
    [ "$status" -eq 2 ] && exec fedrl resume "$out" --address auto
    exit "$status"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fedrl-job
spec:
  entrypoint: bash /job/run.sh
  backoffLimit: 2 # each attempt has a new cluster
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {dashboard-host: 0.0.0.0}
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray-head
              image: &image fedrl:0.1.0 # as pushed to your registry
              securityContext: &unprivileged
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              envFrom: &storage
                - secretRef: {name: fedrl-storage} # the AWS_* variables
              resources: &size
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              volumeMounts: &mounts
                - {name: job, mountPath: /job, readOnly: true}
          volumes: &volumes
            - {name: job, configMap: {name: fedrl-job}}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                securityContext: *unprivileged
                envFrom: *storage
                resources: *size
                volumeMounts: *mounts
            volumes: *volumes
