# A standing Ray cluster for `fedrl submit`, with 0 to 8 workers. Needs KubeRay 1.7. See docs/deploy.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: fedrl
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token} # the operator keeps the token in the Secret `fedrl`
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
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
            securityContext: *unprivileged
            envFrom: &storage
              - secretRef: {name: fedrl-storage, optional: true} # the AWS_* variables
            resources: &size # a job's own process trains on the head
              requests: {cpu: "2", memory: 4Gi}
              limits: {cpu: "2", memory: 4Gi}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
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
