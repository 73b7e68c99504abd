# One pod for each line of `tasks`, each keeping its patch and events on a shared volume. It needs
# the image built from the Containerfile, a secret `lanyard` with ANTHROPIC_API_KEY, and a
# ReadWriteMany claim `lanyard-results`. Set `completions` to the number of tasks.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lanyard-batch
data:
  repository: https://git.example.org/feeds.git
  tasks: |
    fix the failing test
    add type annotations to the public functions
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lanyard-batch
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lanyard
          image: registry.example.org/lanyard:0.1.0
          command: [bash, -euc]
          args:
            - |
              task=$(sed -n "$((JOB_COMPLETION_INDEX + 1))p" /batch/tasks)
              git clone --depth 1 "$(cat /batch/repository)" project
              cd project
              trap 'lanyard worktree diff task >"/results/$JOB_COMPLETION_INDEX.patch"' EXIT
              lanyard run --worktree=task --rung fenced --format json --max-cost 5 --timeout 40m \
                -- "$task" </dev/null >"/results/$JOB_COMPLETION_INDEX.jsonl"
          envFrom:
            - secretRef:
                name: lanyard
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
          volumeMounts:
            - name: batch
              mountPath: /batch
            - name: results
              mountPath: /results
      volumes:
        - name: batch
          configMap:
            name: lanyard-batch
        - name: results
          persistentVolumeClaim:
            claimName: lanyard-results
