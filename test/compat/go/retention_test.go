package compat

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	quotaBytes = 10_000
	// Pulsar looks for expired messages once a minute at most.
	expiryPatience = 100 * time.Second
)

var aboveQuota = strings.Repeat("x", 2*quotaBytes)

func (f *fixture) setSizeQuota(action utils.RetentionPolicy) {
	quota := utils.NewBacklogQuota(quotaBytes, -1, action)
	require.NoError(f, f.admin.Namespaces().SetBacklogQuota(f.namespace, quota, utils.DestinationStorage))
}

// If Pulsar evicts in the check that first dates a backlog, it blocks a thread that topics share for 30 s.
func (f *fixture) awaitDatedBacklog() {
	aDay := utils.NewBacklogQuota(-1, 24*60*60, utils.ProducerException)
	require.NoError(f, f.admin.Namespaces().SetBacklogQuota(f.namespace, aDay, utils.MessageAge))
	f.eventually(func(t *assert.CollectT) {
		// The admin client does not know the field.
		response, err := http.Get(os.Getenv("ADMIN_URL") + "/admin/v2/" + strings.Replace(f.topic, "://", "/", 1) + "/stats")
		require.NoError(t, err)
		defer response.Body.Close()
		var stats struct{ OldestBacklogMessageAgeSeconds int }
		require.NoError(t, json.NewDecoder(response.Body).Decode(&stats))
		assert.Positive(t, stats.OldestBacklogMessageAgeSeconds)
	})
}

func TestWithNoRetentionOnlyWhatASubscriptionStillNeedsIsKept(t *testing.T) {
	f := setUpNamespace(t)
	require.NoError(t, f.admin.Namespaces().SetRetention(f.namespace, utils.NewRetentionPolicies(0, 0)))
	f.consumer(pulsar.ConsumerOptions{}).Close()
	f.publish(numbers(0, 5)...)
	f.unload()
	f.publish(numbers(5, 10)...)
	consumer := f.consumer(pulsar.ConsumerOptions{})
	require.NoError(t, consumer.AckCumulative(f.receive(consumer, 10)[5]))
	consumer.Close()
	f.unloadAfterAcks()

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.NotContains(t, valuesOf(f.readAll(pulsar.ReaderOptions{})), "0")
	}, expiryPatience, 500*time.Millisecond)
	f.expectStillOwed(pulsar.ConsumerOptions{}, numbers(6, 10)...)
}

func TestMessagesPastTheirTimeToLiveLeaveTheBacklog(t *testing.T) {
	f := setUpNamespace(t)
	f.consumer(pulsar.ConsumerOptions{}).Close()
	f.publish(numbers(0, 5)...)
	require.EqualValues(t, 5, f.subscriptionStats(t).MsgBacklog)
	require.NoError(t, f.admin.Namespaces().SetNamespaceMessageTTL(f.namespace, 1))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Zero(t, f.subscriptionStats(t).MsgBacklog)
	}, expiryPatience, 500*time.Millisecond)
	require.NoError(t, f.admin.Namespaces().RemoveNamespaceMessageTTL(f.namespace))
	f.expectStillOwed(pulsar.ConsumerOptions{})
}

func TestAQuotaKeepsProducersOutUntilTheBacklogIsConsumed(t *testing.T) {
	t.Parallel()
	refusals := map[utils.RetentionPolicy]string{
		utils.ProducerException:   "ProducerBlockedQuotaExceededException",
		utils.ProducerRequestHold: "ProducerBlockedQuotaExceededError",
	}
	for action, refusal := range refusals {
		t.Run(action.String(), func(t *testing.T) {
			f := setUpNamespace(t)
			f.setSizeQuota(action)
			consumer := f.consumer(pulsar.ConsumerOptions{})
			f.publish(aboveQuota)
			f.eventually(func(t *assert.CollectT) {
				_, err := f.tryProducer(pulsar.ProducerOptions{})
				assert.ErrorContains(t, err, refusal)
			})
			f.acknowledge(consumer, f.expect(consumer, aboveQuota)...)
			f.eventually(func(t *assert.CollectT) {
				_, err := f.tryProducer(pulsar.ProducerOptions{})
				assert.NoError(t, err)
			})
			f.publish(end)
			f.expect(consumer, end)
		})
	}
}

func TestAQuotaThatEvictsDropsTheOldestOfTheBacklog(t *testing.T) {
	f := setUpNamespace(t)
	f.consumer(pulsar.ConsumerOptions{}).Close()
	var values []string
	for _, number := range numbers(10, 60) {
		values = append(values, strings.Repeat(number, 500))
	}
	f.publish(values...)
	f.awaitDatedBacklog()
	f.setSizeQuota(utils.ConsumerBacklogEviction)
	f.eventually(func(t *assert.CollectT) { assert.LessOrEqual(t, f.subscriptionStats(t).MsgBacklog, int64(10)) })

	require.NoError(t, f.admin.Namespaces().RemoveBacklogQuota(f.namespace))
	f.unloadAfterAcks()
	kept := int(f.subscriptionStats(t).MsgBacklog)
	require.Positive(t, kept)
	f.expectStillOwed(pulsar.ConsumerOptions{}, values[len(values)-kept:]...)
}
